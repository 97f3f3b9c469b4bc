//! `plugin push`, `pull` and `update`.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use warpline_config::{PluginAddress, PluginOrigin};
use warpline_core::ColumnType;
use warpline_registry::{Artifact, Digest, Lock};

use super::subject::{self, blame};
use super::title;
use crate::terminal::say;
use crate::trust::Consent;

#[derive(clap::Args)]
pub(crate) struct PushArgs {
    /// The component
    file: PathBuf,
    /// Where it goes
    #[arg(value_name = "oci://HOST/NAME:TAG")]
    address: String,
}

#[derive(clap::Args)]
pub(crate) struct PullArgs {
    /// oci://HOST/NAME:TAG, or an HTTPS address
    address: String,
    /// The file to write [default: the plugin's column type, with .wasm]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Refuse a component with any other SHA-256
    #[arg(long, value_name = "HEX", value_parser = |text: &str| Digest::try_from(text.to_owned()))]
    sha256: Option<Digest>,
}

#[derive(clap::Args)]
pub(crate) struct UpdateArgs {
    /// The job file: a path or a URL
    #[arg(default_value = "job.yaml")]
    job: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

pub(super) fn push(args: PushArgs) -> Result<()> {
    let address = PluginAddress::parse(&args.address).context("cannot push there")?;
    ensure!(
        address.is_in_registry(),
        "only a registry takes a push; write `oci://HOST/NAME:TAG`"
    );
    let (name, wasm) = subject::read(&args.file)?;
    let plugin = subject::load(&name, wasm.clone())?;
    let artifact = Artifact {
        wasm: &wasm,
        file_name: &format!("{}.wasm", plugin.name()),
        version: plugin.version(),
        summary: plugin.summary(),
        imports: plugin.imports(),
        exports: plugin.exports(),
    };
    warpline_registry::push(&address, &artifact).map_err(|problem| blame(&address, problem))?;
    say(format_args!(
        "Pushed {}, with the SHA-256 {}. A job uses it with:\n  plugins:\n    - ref: {address}",
        title(&plugin),
        plugin.sha256(),
    ));
    if !plugin.wanted_grants().is_empty() {
        say(format_args!("      grants: {}", plugin.wanted_grants()));
    }
    Ok(())
}

pub(super) fn pull(args: PullArgs) -> Result<()> {
    let address = PluginAddress::parse(&args.address).context("cannot pull from there")?;
    let wasm = subject::download(&address, args.sha256.as_ref())?;
    let plugin = subject::load(&address.to_string(), wasm.clone())?;
    let own_name = PathBuf::from(format!("{}.wasm", plugin.name()));
    // The plugin chooses that name, so it must not replace a file of the user's.
    if args.output.is_none() && fs::read(&own_name).is_ok_and(|other| other != wasm) {
        bail!(
            "{} exists, with other contents; name the file to write with `-o FILE`",
            own_name.display()
        );
    }
    let file = args.output.unwrap_or(own_name);
    fs::write(&file, wasm).with_context(|| format!("cannot write {}", file.display()))?;
    say(format_args!(
        "Wrote {} to {}, with the SHA-256 {}",
        title(&plugin),
        file.display(),
        plugin.sha256()
    ));
    Ok(())
}

/// The lock file changes only once every new component has proved to be a plugin.
pub(super) fn update(args: UpdateArgs) -> Result<()> {
    let job = args.consent.apply(subject::read_job(&args.job)?)?;
    job.check_consent()?;
    let lock = Lock::of(job.origin())
        .context("a job that is no file and has no address has no lock file")?;
    let (mut locked, mut news) = (Vec::new(), Vec::new());
    for (origin, pin) in job.plugin_origins()? {
        let PluginOrigin::Remote(address) = origin else {
            continue;
        };
        if pin.is_some() {
            news.push(format!(
                "{address} stays, since the job pins it with `sha256`"
            ));
            continue;
        }
        let wasm = subject::download(&address, None)?;
        let plugin = subject::load(&address.to_string(), wasm)?;
        let (title, sha256) = (title(&plugin), plugin.sha256().clone());
        news.push(match lock.digest(&address).ok().flatten() {
            Some(old) if old == sha256 => format!("{address} is still {title}"),
            _ => format!("{address} is now {title}, with the SHA-256 {sha256}"),
        });
        locked.push((address, sha256));
    }
    if !locked.is_empty() {
        lock.reset(locked)?;
    }
    if news.is_empty() {
        say("The job takes no plugin from an address.");
    }
    news.into_iter().for_each(say);
    Ok(())
}
