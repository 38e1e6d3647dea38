//! Values and errors on their way to and from PostgreSQL.

use std::error::Error;

use bytes::BytesMut;
use tokio_postgres::{
    error::SqlState,
    types::{IsNull, ToSql, Type, to_sql_checked},
};

use crate::{
    mailbox::StoreError,
    store::database::{Result, Row, Value, unreadable},
};

type Encoded = std::result::Result<IsNull, Box<dyn Error + Sync + Send>>;

/// A statement's parameter, encoded so that it can outlive its values.
#[derive(Debug)]
pub(super) struct Param {
    pub(super) kind: Type,
    encoded: BytesMut,
}

impl Param {
    fn new(value: impl ToSql, kind: Type) -> Result<Self> {
        let mut encoded = BytesMut::new();
        let outcome = value.to_sql(&kind, &mut encoded);
        outcome.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        Ok(Self { kind, encoded })
    }
}

pub(super) fn scalars(values: &[Value<'_>]) -> Result<Vec<Param>> {
    let param = |value: &Value<'_>| match value {
        Value::Int(_) => Param::new(value, Type::INT8),
        Value::Text(_) => Param::new(value, Type::TEXT),
        Value::Bytes(_) => Param::new(value, Type::BYTEA),
    };
    values.iter().map(param).collect()
}

/// One array for each column of `values`, which are rows of `width` end to end.
pub(super) fn columns(values: &[Value<'_>], width: usize) -> Result<Vec<Param>> {
    let param = |first: usize| {
        let column: Vec<_> = values.iter().skip(first).step_by(width).collect();
        match values[first] {
            Value::Int(_) => Param::new(column, Type::INT8_ARRAY),
            Value::Text(_) => Param::new(column, Type::TEXT_ARRAY),
            Value::Bytes(_) => Param::new(column, Type::BYTEA_ARRAY),
        }
    };
    (0..width).map(param).collect()
}

impl ToSql for Param {
    fn to_sql(&self, _: &Type, out: &mut BytesMut) -> Encoded {
        out.extend_from_slice(&self.encoded);
        Ok(IsNull::No)
    }

    /// Its statement was prepared with its type.
    fn accepts(_: &Type) -> bool {
        true
    }

    to_sql_checked!();
}

impl ToSql for Value<'_> {
    fn to_sql(&self, kind: &Type, out: &mut BytesMut) -> Encoded {
        match self {
            Value::Int(int) => int.to_sql(kind, out),
            Value::Text(text) => text.to_sql(kind, out),
            Value::Bytes(bytes) => bytes.to_sql(kind, out),
        }
    }

    fn accepts(kind: &Type) -> bool {
        matches!(*kind, Type::INT8 | Type::TEXT | Type::BYTEA)
    }

    to_sql_checked!();
}

impl Row for tokio_postgres::Row {
    fn value(&self, column: usize) -> Result<Value<'_>> {
        match *self.columns().get(column).ok_or_else(unreadable)?.type_() {
            Type::INT8 => self.try_get(column).map(Value::Int),
            Type::BYTEA => self.try_get(column).map(Value::Bytes),
            _ => self.try_get(column).map(Value::Text),
        }
        .map_err(|_| unreadable())
    }
}

/// Keeps only the server's message: its detail can quote a row.
impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        let Some(refusal) = error.as_db_error() else {
            return Self::Unavailable(format!("{:#}", anyhow::Error::from(error)));
        };
        match *refusal.code() {
            SqlState::UNIQUE_VIOLATION
            | SqlState::T_R_DEADLOCK_DETECTED
            | SqlState::T_R_SERIALIZATION_FAILURE => Self::Contended,
            SqlState::DISK_FULL => Self::DiskFull,
            SqlState::DATA_CORRUPTED | SqlState::INDEX_CORRUPTED => {
                Self::Damaged(refusal.message().to_owned())
            }
            _ => Self::Unavailable(refusal.message().to_owned()),
        }
    }
}

impl From<tokio::time::error::Elapsed> for StoreError {
    fn from(_: tokio::time::error::Elapsed) -> Self {
        Self::Unavailable("PostgreSQL does not answer".to_owned())
    }
}
