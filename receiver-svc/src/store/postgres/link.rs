//! One live connection to PostgreSQL: its prepared statements, and those that wait to be sent.

use std::{mem, time::Duration};

use foldhash::HashMap;
use futures_util::future::{join, join_all, poll_immediate};
use tokio_postgres::{Client, Row, Statement};

use super::{Server, values::Param};
use crate::store::database::Result;

/// How long the server may take to answer. Above the time for which a frozen replica keeps a lock.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

/// Every query has an index made for it. Left to its statistics, the planner would choose a scan
/// while a table is new and small, and keep that plan as the table grows.
const SETTINGS: &str = "
    SET plan_cache_mode = force_generic_plan;
    SET enable_seqscan = off;
    SET enable_bitmapscan = off;
    SET enable_hashjoin = off;
    SET enable_mergejoin = off;
    SET jit = off;
    SET default_transaction_isolation = 'read committed';
    -- A replica that freezes must not keep its locks.
    SET idle_in_transaction_session_timeout = '10s';
    -- A receipt means synced, whatever the server's default.
    SELECT set_config('synchronous_commit', 'on', false)
        WHERE current_setting('synchronous_commit') = 'off';";

/// History filters make many distinct statements.
const STATEMENTS: usize = 256;

pub(super) struct Link {
    client: Client,
    statements: HashMap<String, Statement>,
    /// Sent ahead of the next statement whose answer is needed, in the same round trip.
    put_off: Vec<(Statement, Vec<Param>)>,
    driver: tokio::task::JoinHandle<std::result::Result<(), tokio_postgres::Error>>,
}

impl Link {
    pub(super) async fn connect(server: &Server) -> Result<Self> {
        let (client, connection) = server.connect().await?;
        let driver = tokio::spawn(connection);
        let mut link = Self { client, statements: HashMap::default(), put_off: Vec::new(), driver };
        // The server would otherwise go on with a statement that has been given up on.
        let settings = format!("{SETTINGS} SET statement_timeout = {}", ANSWER_TIMEOUT.as_millis());
        tokio::time::timeout(ANSWER_TIMEOUT, link.script(&settings)).await??;
        Ok(link)
    }

    pub(super) async fn put_off(&mut self, sql: &str, params: Vec<Param>) -> Result<()> {
        let statement = self.prepare(sql, &params).await?;
        self.put_off.push((statement, params));
        Ok(())
    }

    pub(super) async fn query(&mut self, sql: &str, params: &[Param]) -> Result<Vec<Row>> {
        let statement = self.prepare(sql, params).await?;
        let params: Vec<_> = params.iter().map(|param| param as _).collect();
        self.send(async |client| client.query(&statement, &params).await).await
    }

    pub(super) async fn script(&mut self, sql: &str) -> Result<()> {
        self.send(async |client| client.batch_execute(sql).await).await
    }

    pub(super) async fn rollback(&mut self) -> Result<()> {
        self.put_off.clear();
        self.script("ROLLBACK").await
    }

    /// Sends what was put off and then `last`, and returns the first failure. After one, the server
    /// refuses the rest of the transaction, and silently turns its COMMIT into a rollback.
    async fn send<T>(
        &mut self,
        last: impl AsyncFnOnce(&Client) -> std::result::Result<T, tokio_postgres::Error>,
    ) -> Result<T> {
        let (put_off, client) = (mem::take(&mut self.put_off), &self.client);
        let mut earlier = Vec::with_capacity(put_off.len());
        for (statement, params) in &put_off {
            let mut request = Box::pin(client.execute_raw(statement, params));
            // One poll sends it. A combinator would not promise to poll them all, or in order.
            match poll_immediate(&mut request).await {
                Some(outcome) => outcome.map(drop)?,
                None => earlier.push(request),
            }
        }
        let (earlier, last) = join(join_all(earlier), last(client)).await;
        earlier.into_iter().try_for_each(|outcome| outcome.map(drop))?;
        Ok(last?)
    }

    async fn prepare(&mut self, sql: &str, params: &[Param]) -> Result<Statement> {
        if let Some(statement) = self.statements.get(sql) {
            return Ok(statement.clone());
        }
        if self.statements.len() >= STATEMENTS {
            self.statements.clear();
        }
        let types: Vec<_> = params.iter().map(|param| param.kind.clone()).collect();
        let statement = self.client.prepare_typed(&sql.replace('?', "$"), &types).await?;
        self.statements.insert(sql.to_owned(), statement.clone());
        Ok(statement)
    }
}

/// A connection that hangs would otherwise wait for its answers for ever.
impl Drop for Link {
    fn drop(&mut self) {
        self.driver.abort();
    }
}
