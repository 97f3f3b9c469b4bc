//! The two programs, and the command line or the script that both take.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::{builds, checkout, python};

/// Its command line does not start with later releases of typer.
const PEER_PACKAGES: [&str; 2] = ["data-designer==0.9.7", "typer==0.24.1"];

/// Those of warpline's `designer` extra that a script needs in order to start.
const SCRIPT_PACKAGES: [&str; 3] = ["data-designer-config==0.9.7", "duckdb", "fsspec"];

/// How a program is given its job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    JobFile,
    Script,
}

pub(super) struct Program {
    pub(super) name: &'static str,
    form: Form,
    path: PathBuf,
    /// For `warpline run`.
    interpreter: Option<PathBuf>,
}

impl Program {
    pub(super) fn warpline(form: Form) -> Result<Self> {
        let interpreter = || python::program("data-designer-config", "python", &SCRIPT_PACKAGES);
        Ok(Self {
            name: "warpline",
            form,
            path: builds::warpline()?,
            interpreter: (form == Form::Script).then(interpreter).transpose()?,
        })
    }

    pub(super) fn data_designer(form: Form) -> Result<Self> {
        let program = match form {
            Form::JobFile => "data-designer",
            Form::Script => "python",
        };
        Ok(Self {
            name: "Data Designer",
            form,
            path: python::program("data-designer", program, &PEER_PACKAGES)?,
            interpreter: None,
        })
    }

    /// `folder` holds job.json, and is the program's home.
    pub(super) fn create(&self, folder: &Path, rows: u64, endpoint: &str) -> Result<Command> {
        let providers =
            json!({"providers": [{"name": "bench", "endpoint": endpoint, "api_key": "none"}]});
        fs::write(folder.join("model_providers.yaml"), providers.to_string())?;
        fs::write(
            folder.join("model_configs.yaml"),
            json!({"model_configs": []}).to_string(),
        )?;
        fs::write(
            folder.join("run.yaml"),
            json!({"otel_metrics_port": null}).to_string(),
        )?;
        let mut command = Command::new(&self.path);
        let (rows, package) = (rows.to_string(), checkout().join("python"));
        if let Some(interpreter) = &self.interpreter {
            command
                .arg("run")
                .env("WARPLINE_PYTHON", interpreter)
                .env("PYTHONPATH", &package);
        }
        match self.form {
            Form::JobFile => command.args([
                "create", "job.json", "-n", &rows, "-o", "out", "-c", "run.yaml",
            ]),
            Form::Script => command
                .arg(package.join("bench/script.py"))
                .args([&rows, endpoint]),
        };
        command
            .current_dir(folder)
            .env("DATA_DESIGNER_HOME", folder)
            .env("NO_PROXY", "127.0.0.1");
        command
            .env("NEMO_TELEMETRY_ENABLED", "false")
            .env("DATA_DESIGNER_DISABLE_VERSION_CHECK", "1");
        Ok(command)
    }
}
