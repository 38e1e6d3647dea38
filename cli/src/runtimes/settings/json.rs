//! Edits JSON in place, with its comments, order and indentation.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use jsonc_parser::{
    ParseOptions,
    cst::{CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode},
};
use serde_json::{Value, json};

use super::{Change, Request};

/// Anything looser than this, a runtime would refuse too.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The object at the top of a settings file. A path is the keys that lead down from it.
pub(crate) struct Json(CstObject);

impl Json {
    pub(crate) fn edit(
        path: PathBuf,
        edit: impl FnOnce(&Self) -> anyhow::Result<()>,
    ) -> anyhow::Result<Change> {
        let is_link = path.is_symlink();
        Change::edit(path, |text| {
            let root = CstRootNode::parse(text, &SYNTAX).context("it is not valid JSON")?;
            let top = Self(root.object_value_or_create().context("it is not a JSON object")?);
            let before = root.to_string();
            edit(&top)?;
            let after = root.to_string();
            Ok(if after == before {
                text.to_owned()
            } else if !is_link && after.split_whitespace().collect::<String>() == "{}" {
                String::new()
            } else {
                after
            })
        })
    }

    pub(crate) fn get(&self, path: &[&str]) -> Option<Value> {
        self.find(path)?.value()?.to_serde_value()
    }

    pub(super) fn find(&self, path: &[&str]) -> Option<CstObjectProp> {
        let (key, parents) = path.split_last()?;
        parents.iter().try_fold(self.0.clone(), |object, key| object.object_value(key))?.get(key)
    }

    /// The property at `path`, made with the value `initial` if it is missing.
    fn find_or_add(&self, path: &[&str], initial: &Value) -> anyhow::Result<CstObjectProp> {
        let (key, parents) = path.split_last().context("a path needs a key")?;
        let parent = if parents.is_empty() {
            self.0.clone()
        } else {
            let parent = self.find_or_add(parents, &json!({}))?.object_value();
            parent.with_context(|| format!("`{}` is not an object", parents.join(".")))?
        };
        // This editor would take the first of them, and a runtime the last.
        let names = parent.properties().into_iter().filter_map(|each| each.decoded_name());
        ensure!(names.filter(|name| name == key).count() < 2, "it has `{}` twice", path.join("."));
        Ok(parent.get(key).unwrap_or_else(|| parent.append(key, input(initial))))
    }

    pub(super) fn list(&self, path: &[&str]) -> anyhow::Result<CstArray> {
        let list = self.find_or_add(path, &json!([]))?.array_value();
        list.with_context(|| format!("`{}` is not a list", path.join(".")))
    }

    fn set(&self, path: &[&str], value: &Value) -> anyhow::Result<()> {
        let property = self.find_or_add(path, value)?;
        if self.get(path).as_ref() != Some(value) {
            property.set_value(input(value));
        }
        Ok(())
    }

    /// Removes the value at `path` if it is empty, and then each parent that this empties.
    pub(super) fn prune(&self, path: &[&str]) {
        for path in (1..=path.len()).rev().map(|depth| &path[..depth]) {
            let Some(property) = self.find(path) else { continue };
            let text = property.value().map(|value| value.to_string()).unwrap_or_default();
            // By its text, so that a comment inside keeps it.
            if matches!(&*text.split_whitespace().collect::<String>(), "[]" | "{}") {
                property.remove();
            }
        }
    }

    /// Puts `items` in the list at `path`, or takes them out. Returns those that it put in.
    pub(crate) fn items(
        &self,
        path: &[&str],
        items: &[String],
        remove: bool,
    ) -> anyhow::Result<Vec<String>> {
        let is = |node: &CstNode, item: &String| node.to_serde_value() == Some(json!(item));
        let list = self.find(path).and_then(|property| property.array_value());
        let present = list.map(|list| list.elements()).unwrap_or_default();
        if remove {
            for node in present.into_iter().filter(|node| items.iter().any(|item| is(node, item))) {
                node.remove();
                self.prune(path);
            }
            return Ok(Vec::new());
        }
        let mut missing = items.to_vec();
        missing.retain(|item| !present.iter().any(|node| is(node, item)));
        for item in &missing {
            let list = self.list(path)?;
            if list.elements().is_empty() {
                list.ensure_multiline();
            }
            list.append(item.into());
        }
        Ok(missing)
    }

    /// Puts `xfer mcp` under `mcpServers`, or takes it out. Flags that the user gave it stay.
    pub(crate) fn mcp_server(&self, request: &Request) -> anyhow::Result<()> {
        const SERVERS: &str = "mcpServers";
        if request.remove {
            if let Some(server) = self.find(&[SERVERS, "xfer"]) {
                server.remove();
                self.prune(&[SERVERS]);
            }
            return Ok(());
        }
        self.set(&[SERVERS, "xfer", "command"], &json!(request.program))?;
        self.find_or_add(&[SERVERS, "xfer", "args"], &json!(["mcp"])).map(drop)
    }
}

pub(super) fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
