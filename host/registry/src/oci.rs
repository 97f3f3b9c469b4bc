//! A component in an OCI registry, in the CNCF's layout for Wasm artifacts.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use docker_credential::{CredentialRetrievalError as Unretrieved, DockerCredential};
use oci_client::client::{ClientConfig, ClientProtocol, Config, ImageLayer};
use oci_client::errors::{OciDistributionError as Error, OciErrorCode};
use oci_client::manifest::{OCI_IMAGE_MEDIA_TYPE, OciImageManifest, OciManifest};
use oci_client::secrets::RegistryAuth;
use oci_client::{Client, Reference, RegistryOperation, annotations};
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio::time::timeout;
use warpline_config::{PluginAddress, Problem, is_loopback};
use warpline_text::excerpt;

use crate::Digest;
use crate::transfer::{CONNECT_TIMEOUT, Fault, READ_TIMEOUT, collect};

const CONFIG_TYPE: &str = "application/vnd.wasm.config.v0+json";
const LAYER_TYPE: &str = "application/wasm";
/// A credential helper may ask its user to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(30);

/// A component, and what a registry is told about it.
pub struct Artifact<'a> {
    pub wasm: &'a [u8],
    /// The name under which other tools save it.
    pub file_name: &'a str,
    pub version: Option<&'a str>,
    pub summary: Option<&'a str>,
    pub imports: &'a [String],
    pub exports: &'a [String],
}

struct Session {
    client: Client,
    reference: Reference,
    credentials: RegistryAuth,
    /// Why the credentials are anonymous.
    lack: Option<String>,
}

pub(crate) async fn pull(address: &PluginAddress, pin: Option<&Digest>) -> Result<Vec<u8>, Fault> {
    let session = Session::open(address, RegistryOperation::Pull).await?;
    // If the registry no longer has the pinned file, the tag shows what has taken its place.
    if let Some(pin) = pin {
        match session.blob(&format!("sha256:{pin}")).await {
            Err(Fault::Final(_)) => {}
            ended => return ended,
        }
    }
    let manifest = (session.client).pull_manifest(&session.reference, &session.credentials);
    let layers = match (manifest.await, session.reference.digest()) {
        (Ok((OciManifest::Image(image), _)), _) => image.layers,
        (Ok((OciManifest::ImageIndex(_), _)), _) => Vec::new(),
        // It may be the component's own digest, which `plugin push` prints.
        (Err(error), Some(digest)) => {
            return session.blob(digest).await.or(Err(session.fault(error)));
        }
        (Err(error), None) => return Err(session.fault(error)),
    };
    match &*Vec::from_iter(layers.iter().filter(|layer| layer.media_type == LAYER_TYPE)) {
        [layer] => session.blob(&layer.digest).await,
        _ => Err(Problem::new(format!(
            "the artifact does not have one layer of the type `{LAYER_TYPE}`"
        ))
        .fix("name one that `warpline plugin push` has made")
        .into()),
    }
}

pub(crate) async fn push(address: &PluginAddress, artifact: &Artifact<'_>) -> Result<(), Fault> {
    let session = Session::open(address, RegistryOperation::Push).await?;
    if session.reference.digest().is_some() {
        let problem = Problem::new("a digest cannot be chosen");
        return Err(problem.fix("end the address with `:TAG`").into());
    }
    let title = (
        annotations::ORG_OPENCONTAINERS_IMAGE_TITLE.into(),
        artifact.file_name.into(),
    );
    let layers = [ImageLayer::new(
        artifact.wasm.to_vec(),
        LAYER_TYPE.into(),
        Some([title].into()),
    )];
    let config = json!({
        "created": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
        "architecture": "wasm",
        "os": "wasip2",
        "layerDigests": [layers[0].sha256_digest()],
        "component": {"exports": artifact.exports, "imports": artifact.imports},
    });
    let config = Config::new(config.to_string(), CONFIG_TYPE.into(), None);
    let notes = [
        (
            annotations::ORG_OPENCONTAINERS_IMAGE_VERSION,
            artifact.version,
        ),
        (
            annotations::ORG_OPENCONTAINERS_IMAGE_DESCRIPTION,
            artifact.summary,
        ),
    ];
    let notes = notes
        .into_iter()
        .filter_map(|(key, text)| Some((key.into(), text?.into())));
    let manifest = OciImageManifest {
        media_type: Some(OCI_IMAGE_MEDIA_TYPE.into()),
        ..OciImageManifest::build(&layers, &config, Some(BTreeMap::from_iter(notes)))
    };
    let Session {
        client,
        reference,
        credentials,
        ..
    } = &session;
    let pushed = client
        .push(reference, &layers, config, credentials, Some(manifest))
        .await;
    pushed.map(drop).map_err(|error| session.fault(error))
}

impl Session {
    async fn open(address: &PluginAddress, operation: RegistryOperation) -> Result<Self, Fault> {
        let reference = reference(address)?;
        let client = Client::try_from(ClientConfig {
            protocol: match is_loopback(address.url()) {
                true => ClientProtocol::Http,
                false => ClientProtocol::Https,
            },
            use_monolithic_push: true,
            connect_timeout: Some(CONNECT_TIMEOUT),
            // An upload is answered only once it is whole, which may take longer.
            read_timeout: (operation == RegistryOperation::Pull).then_some(READ_TIMEOUT),
            user_agent: concat!("warpline/", env!("CARGO_PKG_VERSION")),
            ..ClientConfig::default()
        });
        let stored = credentials(reference.registry()).await;
        let session = Self {
            client: client.map_err(|error| Fault::broken(&error))?,
            credentials: stored.clone().unwrap_or(RegistryAuth::Anonymous),
            lack: stored.err(),
            reference,
        };
        let greeted = (session.client).auth(&session.reference, &session.credentials, operation);
        greeted.await.map_err(|error| session.fault(error))?;
        Ok(session)
    }

    /// The client refuses a blob that does not have this digest.
    async fn blob(&self, digest: &str) -> Result<Vec<u8>, Fault> {
        let pieces = self.client.pull_blob_stream(&self.reference, digest).await;
        collect(pieces.map_err(|error| self.fault(error))?).await
    }

    fn fault(&self, error: Error) -> Fault {
        let registry = self.reference.registry();
        let refused = || {
            let cause = match &self.lack {
                Some(lack) => {
                    format!("{registry} wants a user and a password, and Docker's settings {lack}")
                }
                None => format!("{registry} refused the user and password in Docker's settings"),
            };
            let fix = format!(
                "check the name, and run `docker login {registry}` or `oras login {registry}`"
            );
            Fault::Final(Problem::new(cause).fix(fix))
        };
        let of_status = |status| match status {
            401 | 403 => refused(),
            _ => Fault::of_status(status, None),
        };
        match error {
            Error::AuthenticationFailure(_) | Error::UnauthorizedError { .. } => refused(),
            Error::ServerError { code, .. } => of_status(code),
            Error::RequestError(error) => match error.status() {
                Some(status) => of_status(status.as_u16()),
                None => Fault::broken(&error.without_url()),
            },
            Error::RegistryError { envelope, .. } => {
                match envelope.errors.first().map(|error| &error.code) {
                    Some(OciErrorCode::Denied | OciErrorCode::Unauthorized) => refused(),
                    Some(OciErrorCode::Toomanyrequests) => of_status(429),
                    Some(OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown) => {
                        let problem = Problem::new(format!("{registry} has no such name or tag"));
                        problem.fix("check both").into()
                    }
                    _ => Problem::new(excerpt(&envelope.to_string(), 300)).into(),
                }
            }
            other => Problem::new(excerpt(&other.to_string(), 300)).into(),
        }
    }
}

fn reference(address: &PluginAddress) -> Result<Reference, Problem> {
    let (url, text) = (address.url(), address.to_string());
    // Docker's rules would take a first part that looks like no host for a name on Docker Hub.
    let names_host = url.port().is_some() || is_loopback(url) || url.authority().contains('.');
    let reference = (text
        .strip_prefix("oci://")
        .filter(|_| names_host && url.path().len() > 1))
    .and_then(|rest| rest.parse().ok());
    reference.ok_or_else(|| {
        Problem::new("this is no reference to a registry")
            .fix("write `oci://HOST/NAME:TAG`, with the name in lower case")
    })
}

/// What `docker login` has stored, or else Podman. Public plugins need nothing, so an error only
/// completes "Docker's settings …" for when a registry asks.
async fn credentials(registry: &str) -> Result<RegistryAuth, String> {
    let registry = registry.to_owned();
    let read = spawn_blocking(move || {
        let server = match &*registry {
            "docker.io" => "https://index.docker.io/v1/",
            other => other,
        };
        docker_credential::get_credential(server)
            .or_else(|error| docker_credential::get_podman_credential(&registry).or(Err(error)))
    });
    let Ok(Ok(stored)) = timeout(HELPER_TIMEOUT, read).await else {
        tracing::warn!("Docker's credential helper does not answer; going on without a password");
        return Err("name a helper that does not answer".into());
    };
    Err(match stored {
        Ok(DockerCredential::UsernamePassword(user, password)) => {
            return Ok(RegistryAuth::Basic(user, password));
        }
        Ok(DockerCredential::IdentityToken(_)) => {
            "have an identity token, which is not supported".into()
        }
        Err(Unretrieved::NoCredentialConfigured | Unretrieved::ConfigNotFound) => {
            "have none for it".into()
        }
        Err(Unretrieved::ConfigReadError) => {
            "are missing, or their `config.json` is not valid".into()
        }
        Err(error) => format!(
            "cannot be used: {}",
            excerpt(&error.to_string().replace('\n', " "), 300)
        ),
    })
}
