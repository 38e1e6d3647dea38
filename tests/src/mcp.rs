//! The least of an MCP client. The official one is driven in `interop`.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::{Value, json};

pub struct Mcp {
    server: Child,
    responses: BufReader<ChildStdout>,
}

impl Mcp {
    /// Starts the server, and says nothing to it.
    pub fn spawn(command: &mut Command) -> Self {
        let mut server = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        Self { responses: BufReader::new(server.stdout.take().unwrap()), server }
    }

    /// Starts the server, with the handshake of revision 2025-11-25.
    pub fn start(command: &mut Command) -> Self {
        let mut mcp = Self::spawn(command);
        let client = json!({ "name": "xfer-tests", "version": "0" });
        mcp.request(
            "initialize",
            json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client }),
        );
        mcp.response();
        mcp.write(&json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        mcp
    }

    fn write(&mut self, message: &Value) {
        self.server.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) {
        self.write(&json!({ "jsonrpc": "2.0", "id": fastrand::u32(..), "method": method, "params": params }));
    }

    pub fn response(&mut self) -> Value {
        let mut line = String::new();
        self.responses.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    /// The result's text blocks, or those of the tool's error.
    pub fn try_call(&mut self, tool: &str, arguments: Value) -> Result<Vec<String>, String> {
        self.request("tools/call", json!({ "name": tool, "arguments": arguments }));
        let response = self.response();
        let blocks =
            response["result"]["content"].as_array().unwrap_or_else(|| panic!("{response}"));
        let texts: Vec<String> =
            blocks.iter().map(|block| block["text"].as_str().unwrap().into()).collect();
        if response["result"]["isError"] == true { Err(texts.join("\n")) } else { Ok(texts) }
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> String {
        self.try_call(tool, arguments).unwrap().join("\n")
    }

    pub fn close_input(&mut self) {
        drop(self.server.stdin.take());
    }

    /// Closes both pipes, as a client that dies does, and leaves the server running.
    pub fn hang_up(mut self) -> Child {
        self.close_input();
        self.server
    }
}
