use std::fmt;

use serde::{Deserialize, Serialize};
use warpline_text::one_line;

/// One thing outside itself that a job can reach. Grants are stored in this form.
///
/// Paths have their links resolved. A `host` is a scheme, name and port, without any secret.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// A model at one of the user's own providers.
    Model {
        provider: String,
        model: String,
    },
    /// Whichever of the home folder's models a plugin asks for.
    AnyModel,
    /// One of the user's own MCP servers.
    ToolServer {
        name: String,
    },
    /// A seed on a hub, which may be a private one of the user's.
    Download {
        dataset: String,
    },
    /// A file, or the files of a folder.
    Read {
        path: String,
    },
    /// The images, audio and video in a folder, where a cell names them.
    Media {
        folder: String,
    },
    /// A server whose address the job gives.
    Host {
        host: String,
    },
    /// The addresses that a column works out, which a provider then fetches.
    AnyAddress {
        column: String,
    },
    /// An environment variable that is sent as a token to the user's own hub.
    HubToken {
        name: String,
    },
    /// An environment variable that is sent as a token to a host of the job's.
    Variable {
        name: String,
        host: String,
    },
    /// A plugin from a registry or a web server.
    PluginDownload {
        plugin: String,
    },
    PluginVariable {
        plugin: String,
        name: String,
    },
    PluginHost {
        plugin: String,
        host: String,
    },
    PluginFolder {
        plugin: String,
        folder: String,
    },
}

/// Completes the sentence "The job can …", on one line.
impl fmt::Display for Access {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Self::Model { provider, model } => {
                format!("call the model `{model}` at the provider `{provider}`")
            }
            Self::AnyModel => "let its plugins call any model in your home folder".into(),
            Self::HubToken { name } => format!("send the variable `{name}` to your hub"),
            Self::ToolServer { name } => format!("use the tools of your MCP server `{name}`"),
            Self::Download { dataset } => format!("download {dataset}"),
            Self::Read { path } => format!("read {path}"),
            Self::Media { folder } => {
                format!("show a model the images, audio and video in {folder}")
            }
            Self::Host { host } => format!("send requests to {host}"),
            Self::AnyAddress { column } => {
                format!("have a provider fetch any address that the column `{column}` holds")
            }
            Self::Variable { name, host } => format!("send the variable `{name}` to {host}"),
            Self::PluginDownload { plugin } => format!("download the plugin {plugin}"),
            Self::PluginVariable { plugin, name } => {
                format!("give the variable `{name}` to the plugin {plugin}")
            }
            Self::PluginHost { plugin, host } => {
                format!("let the plugin {plugin} send requests to {host}")
            }
            Self::PluginFolder { plugin, folder } => {
                format!("let the plugin {plugin} read {folder}")
            }
        };
        f.write_str(&one_line(&text))
    }
}
