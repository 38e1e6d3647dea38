//! Whether this process calls the hub for a model. It is decided once, for every client it makes.

use std::{env, sync::OnceLock};

use anyhow::bail;

use crate::runtimes;

static CALLER: OnceLock<Caller> = OnceLock::new();

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Caller {
    /// A person at a terminal, or a program that they started.
    Person,
    /// The shell of an agent runtime, as this variable shows.
    AgentsShell(&'static str),
    /// The hook, a keeper or the MCP server.
    Model,
}

impl Caller {
    /// Only the environment tells, so neither `--as` nor a keeper that is out of reach changes it.
    pub(crate) fn of_shell() -> Self {
        let variables = runtimes::ALL.iter().flat_map(|runtime| runtime.shell_variables());
        let is_set = |name: &&str| env::var_os(name).is_some_and(|value| !value.is_empty());
        variables.copied().find(is_set).map_or(Self::Person, Self::AgentsShell)
    }

    /// Only the first call counts.
    pub(crate) fn declare(self) {
        CALLER.get_or_init(|| self);
    }

    /// A process that has declared nothing is trusted the least.
    pub(crate) fn current() -> Self {
        CALLER.get().copied().unwrap_or(Self::Model)
    }

    pub(crate) fn is_person(self) -> bool {
        self == Self::Person
    }

    /// Refuses `command`, which lets other people's mail through, to all but a person.
    pub(crate) fn ensure_person(self, command: &str) -> anyhow::Result<()> {
        let sign = match self {
            Self::Person => return Ok(()),
            Self::AgentsShell(variable) => format!(" ({variable} is set)"),
            Self::Model => String::new(),
        };
        bail!(
            "this is an agent's shell{sign}, and only its user decides whose mail it gets; they \
             can run `{command}` in a terminal of their own"
        )
    }
}
