//! Tool use over the Model Context Protocol.

mod call;
mod server;
mod set;

use std::num::NonZeroU32;
use std::sync::Arc;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use warpline_config::inline_schema;
use warpline_core::{Problem, ToolSet, decode};

use self::server::Server;
use self::set::McpTools;

const USUAL_TIMEOUT_SECONDS: f64 = 60.0;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ToolConfig {
    tool_alias: String,
    /// Names of servers in `mcp_providers.yaml`.
    providers: Vec<String>,
    /// The tools to offer: all of them unless set.
    allow_tools: Option<Vec<String>>,
    /// The most replies with tool calls in one conversation: 5 unless set.
    max_tool_call_turns: Option<NonZeroU32>,
    /// Seconds for one call: 60 unless set.
    timeout_sec: Option<f64>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ServersFile {
    providers: Vec<Value>,
}

pub fn tool_configs_schema() -> Value {
    inline_schema::<Option<Vec<ToolConfig>>>()
}

/// A job's tool aliases. No server is reached until a column that uses one starts.
///
/// `mcp_providers` is the document in `mcp_providers.yaml`. A problem's path starts at
/// `tool_configs`, or, if its first step is `providers`, at that document.
pub fn tool_sets(
    tool_configs: &Value,
    mcp_providers: Option<&Value>,
) -> Result<Vec<Arc<dyn ToolSet>>, Problem> {
    let configs: Option<Vec<ToolConfig>> = decode(tool_configs)?;
    let mut servers = IndexMap::<String, Arc<Server>>::new();
    let mut sets = Vec::<Arc<dyn ToolSet>>::new();
    for (index, config) in configs.into_iter().flatten().enumerate() {
        let at = |key| move |problem: Problem| problem.at(key).at(index);
        if config.providers.is_empty() {
            let problem = Problem::new("there is no server to take tools from");
            return Err(at("providers")(
                problem.fix("name one from mcp_providers.yaml"),
            ));
        }
        let mut own_servers = Vec::new();
        for (position, name) in config.providers.iter().enumerate() {
            if !servers.contains_key(name) {
                let unknown = |problem: Problem| at("providers")(problem.at(position));
                servers.insert(
                    name.clone(),
                    find_server(name, mcp_providers, unknown)?.into(),
                );
            }
            own_servers.push(servers[name].clone());
        }
        let timeout =
            warpline_http::parse_seconds(config.timeout_sec.unwrap_or(USUAL_TIMEOUT_SECONDS));
        if sets.iter().any(|set| set.alias() == config.tool_alias) {
            let cause = format!("two entries have the alias `{}`", config.tool_alias);
            return Err(at("tool_alias")(Problem::new(cause).fix("rename one")));
        }
        sets.push(Arc::new(McpTools {
            alias: config.tool_alias,
            servers: own_servers,
            allowed: config.allow_tools,
            most_turns: config.max_tool_call_turns.map(NonZeroU32::get),
            timeout: timeout.map_err(at("timeout_sec"))?,
            offers: Default::default(),
        }));
    }
    Ok(sets)
}

/// Reads only the entry that is used, so that a fault in another does not stop this job.
fn find_server(
    name: &str,
    document: Option<&Value>,
    place_in_job: impl Fn(Problem) -> Problem,
) -> Result<Server, Problem> {
    let Some(Ok(ServersFile { providers })) = document.map(decode) else {
        let problem = Problem::new(format!("unknown MCP server `{name}`"))
            .fix("list it under `providers` in mcp_providers.yaml");
        return Err(place_in_job(problem));
    };
    let mut entries = (providers.iter().enumerate()).filter(|(_, entry)| entry["name"] == name);
    match (entries.next(), entries.next()) {
        (Some((index, entry)), None) => {
            Server::new(entry).map_err(|problem| problem.at(index).at("providers"))
        }
        (_, Some((index, _))) => Err(Problem::new(format!("two MCP servers are named `{name}`"))
            .fix("rename one")
            .at(index)
            .at("providers")),
        (None, None) => {
            let names = providers.iter().filter_map(|entry| entry["name"].as_str());
            Err(place_in_job(Problem::unknown("MCP server", name, names)))
        }
    }
}
