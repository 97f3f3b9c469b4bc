//! The host's calls, answered from the [`Script`] that is running on this thread.

use std::cell::RefCell;
use std::collections::{BTreeSet, VecDeque};

use crate::testing::{Outcome, Script};
use crate::{Column, Error, HttpRequest, Result};

/// A script's failures are in the SDK's form already.
pub(crate) fn error(error: Error) -> Error {
    error
}

pub(crate) struct Scene {
    pub(crate) script: Script,
    pub(crate) column: Column,
    pub(crate) outcome: Outcome,
}

thread_local! {
    pub(crate) static SCENE: RefCell<Option<Scene>> = const { RefCell::new(None) };
}

pub(crate) fn with_scene<T>(act: impl FnOnce(&mut Scene) -> T) -> T {
    SCENE.with_borrow_mut(|scene| {
        act(scene.as_mut().expect(
            "outside WebAssembly, a plugin can reach its host only from `testing::Script::run`",
        ))
    })
}

pub(crate) struct Row {
    pub(crate) input: String,
}

impl Row {
    pub(crate) fn number(&self) -> u64 {
        with_scene(|scene| scene.script.number)
    }

    pub(crate) fn seed(&self) -> u64 {
        with_scene(|scene| scene.script.seed)
    }

    pub(crate) fn date(&self) -> String {
        with_scene(|scene| scene.script.date.clone())
    }

    pub(crate) fn input(&self) -> String {
        self.input.clone()
    }

    pub(crate) fn set_side_column(&self, name: &str, value: &str) {
        with_scene(|scene| {
            let declared = scene.column.side_columns.contains_key(name);
            assert!(declared, "`describe` declares no side column `{name}`");
            scene.outcome.side_columns[name] = serde_json::from_str(value).unwrap_or_default();
        });
    }

    pub(crate) fn finish(&self, value: &str) {
        with_scene(|scene| scene.outcome.value = serde_json::from_str(value).map_err(Error::new));
    }
}

pub(crate) fn fail(_: &Row, error: Error) {
    with_scene(|scene| scene.outcome.value = Err(error));
}

pub(crate) struct EmbeddingReply(Vec<Vec<f64>>);

impl EmbeddingReply {
    pub(crate) fn vectors(&self) -> Result<Vec<Vec<f64>>> {
        Ok(self.0.clone())
    }
}

pub(crate) fn embed<'a>(
    _: &Row,
    alias: &str,
    texts: impl Iterator<Item = &'a str>,
) -> EmbeddingReply {
    with_scene(|scene| {
        scene.check_alias(alias);
        let vectors = texts.map(|_| next(&mut scene.script.embeddings, "embedding"));
        EmbeddingReply(vectors.collect())
    })
}

pub(crate) struct HttpResponse((u16, Vec<u8>));

impl HttpResponse {
    pub(crate) fn status(&self) -> Result<u16> {
        Ok(self.0.0)
    }

    pub(crate) fn headers(&self) -> Result<Vec<(String, String)>> {
        Ok(Vec::new())
    }

    pub(crate) fn body(&self) -> Result<Vec<u8>> {
        Ok(self.0.1.clone())
    }
}

pub(crate) fn http(_: &Row, request: &HttpRequest) -> HttpResponse {
    with_scene(|scene| {
        scene.outcome.http_requests.push(request.clone());
        HttpResponse(next(&mut scene.script.responses, "HTTP response"))
    })
}

pub(crate) fn read_file(path: &str) -> Result<Vec<u8>> {
    with_scene(|scene| scene.script.files.get(path).cloned())
        .ok_or_else(|| Error::new(format!("the script has no file `{path}`")))
}

pub(crate) fn list_folder(path: &str) -> Result<Vec<String>> {
    let folder = format!("{}/", path.trim_end_matches('/'));
    with_scene(|scene| {
        let paths = scene.script.files.keys();
        let names = paths.filter_map(|path| path.strip_prefix(&folder)?.split('/').next());
        let names: BTreeSet<&str> = names.collect();
        Ok(names.into_iter().map(String::from).collect())
    })
}

pub(crate) fn environment_variable(name: &str) -> Option<String> {
    with_scene(|scene| scene.script.variables.get(name).cloned())
}

#[derive(Debug)]
pub(crate) enum Level {
    Debug,
    Info,
    Warn,
    Error,
}

pub(crate) fn log(level: Level, message: &str) {
    eprintln!("{level:?}: {message}");
    with_scene(|scene| scene.outcome.logs.push(message.into()));
}

impl Scene {
    pub(super) fn check_alias(&self, alias: &str) {
        let declared = self.column.model_aliases.iter().any(|known| known == alias);
        assert!(declared, "`describe` declares no model alias `{alias}`");
    }
}

pub(super) fn next<T>(answers: &mut VecDeque<T>, kind: &str) -> T {
    answers
        .pop_front()
        .unwrap_or_else(|| panic!("the plugin needs one more {kind} than the script has"))
}
