//! The MCP tools behind one alias.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, TryFutureExt, future};
use indexmap::IndexMap;
use parking_lot::RwLock;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock};
use rmcp::service::{Peer, RoleClient};
use serde_json::{Map, Value, json};
use warpline_conversation::Toolbox;
use warpline_core::model::Tool;
use warpline_core::{BoxFuture, Calls, Failure, Problem, Reason, ToolSet};

use super::server::Server;

pub(super) struct McpTools {
    pub(super) alias: String,
    pub(super) servers: Vec<Arc<Server>>,
    pub(super) allowed: Option<Vec<String>>,
    pub(super) most_turns: Option<u32>,
    pub(super) timeout: Duration,
    /// By name, once the servers have listed them.
    pub(super) offers: RwLock<Option<IndexMap<String, Offer>>>,
}

pub(super) struct Offer {
    tool: Tool,
    server: Arc<Server>,
    peer: Peer<RoleClient>,
}

impl McpTools {
    async fn list(&self) -> Result<(), Problem> {
        let listings =
            future::try_join_all(self.servers.iter().map(|server| server.tools())).await?;
        let known = || {
            listings
                .iter()
                .flat_map(|(_, tools)| tools)
                .map(|tool| &tool.name)
        };
        for name in self.allowed.iter().flatten() {
            if !known().any(|known| known == name) {
                return Err(Problem::unknown("tool in `allow_tools`", name, known()));
            }
        }
        let mut tools = IndexMap::new();
        for (server, (peer, listed)) in self.servers.iter().zip(listings) {
            let is_allowed = |tool: &Tool| {
                self.allowed
                    .as_ref()
                    .is_none_or(|names| names.contains(&tool.name))
            };
            for tool in listed.into_iter().filter(is_allowed) {
                let offer = Offer {
                    tool,
                    server: server.clone(),
                    peer: peer.clone(),
                };
                if let Some(first) = tools.insert(offer.tool.name.clone(), offer) {
                    return Err(Problem::new(format!(
                        "the MCP servers `{}` and `{}` both have a tool `{}`",
                        first.server.name, server.name, first.tool.name
                    ))
                    .fix("leave it out with `allow_tools`, or give each server its own alias"));
                }
            }
        }
        // A server may list its tools in any order, which must not change a request's journal key.
        tools.sort_keys();
        *self.offers.write() = Some(tools);
        Ok(())
    }
}

impl ToolSet for McpTools {
    fn alias(&self) -> &str {
        &self.alias
    }

    fn connect(&self) -> BoxFuture<'_, Result<(), Problem>> {
        self.list().boxed()
    }

    fn tools(&self) -> Result<Vec<Tool>, Failure> {
        let offers = self.offers.read();
        let offers = (offers.as_ref())
            .ok_or_else(|| Failure::new(Reason::Internal, "the column was not started"))?;
        Ok(offers.values().map(|offer| offer.tool.clone()).collect())
    }

    fn most_turns(&self) -> Option<u32> {
        self.most_turns
    }

    fn call(
        &self,
        tool: &str,
        arguments: Map<String, Value>,
        calls: &mut Calls,
    ) -> Option<BoxFuture<'static, Result<String, Failure>>> {
        let offers = self.offers.read();
        let offer = offers.as_ref()?.get(tool)?;
        let (server, peer, limit) = (offer.server.clone(), offer.peer.clone(), self.timeout);
        let request = json!({"server": server.name, "tool": tool, "arguments": arguments});
        let parameters = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let result = calls.journalled(&request, async move {
            Ok(Value::String(
                match server.call_tool(&peer, parameters, limit).await? {
                    Ok(result) => result_text(&result),
                    Err(refusal) => Toolbox::error_text(&refusal),
                },
            ))
        });
        Some((result.map_ok(|text| text.as_str().unwrap_or_default().into())).boxed())
    }
}

/// A tool message holds only text, so the model is told of what it cannot be shown.
fn result_text(result: &CallToolResult) -> String {
    let parts = result.content.iter().map(|block| match block {
        ContentBlock::Text(content) => content.text.clone(),
        ContentBlock::Image(_) => "[an image, which cannot be shown]".into(),
        ContentBlock::Audio(_) => "[audio, which cannot be played]".into(),
        resource => json!(resource).to_string(),
    });
    let text = match &result.structured_content {
        Some(value) if result.content.is_empty() => value.to_string(),
        _ => Vec::from_iter(parts).join("\n"),
    };
    match result.is_error {
        Some(true) => Toolbox::error_text(&text),
        _ => text,
    }
}
