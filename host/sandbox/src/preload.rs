//! Building a Python or JavaScript plugin: its source is loaded into an interpreter, and the
//! interpreter's state is kept.

use std::fs;
use std::path::{Path, PathBuf};

use warpline_core::Problem;
use warpline_registry::Digest;
use wasmtime::component::TypedFunc;

use crate::compile::Compiled;
use crate::grants::Granted;
use crate::imports::Role;
use crate::instance::InstanceFactory;
use crate::limits::Limits;
use crate::memory::Budget;
use crate::parts::Parts;
use crate::{contract, snapshot, stamp};

/// The interpreter's export that runs a plugin's top level, and gives the paths of the files that it read.
const LOAD_EXPORT: &str = "load";
type Load<'a> = TypedFunc<(&'a str,), (Result<Vec<String>, String>,)>;

/// A plugin's source, and the interpreter for it.
pub struct Script<'a> {
    /// The plugin's, for messages.
    pub name: &'a str,
    /// A component of the world `plugin-with-set-up` that also exports `load`.
    pub interpreter: &'a [u8],
    /// Names all that the interpreter was built from.
    pub recipe: &'a str,
    /// What `load` is given.
    pub source: &'a str,
    /// The interpreter reads them as `/0`, `/1` and so on.
    pub folders: &'a [PathBuf],
    /// The interpreter may write to it, as `/cache`.
    pub cache: &'a Path,
}

impl Script<'_> {
    /// The plugin as a whole component. It blocks.
    pub fn preload(&self) -> Result<Vec<u8>, Problem> {
        let of_interpreter = |problem: Problem| Problem {
            cause: format!("the interpreter {}", problem.cause),
            ..problem
        };
        let limits = Limits::FOR_BUILDING;
        let compiled = Compiled::new(self.interpreter, &Digest::of(self.interpreter), &limits);
        let compiled = compiled.map_err(of_interpreter)?;
        let linked = contract::link(&compiled, None).map_err(of_interpreter)?;
        let parts = Parts::of(self.interpreter);
        let parts = parts.ok_or_else(|| of_interpreter(Problem::new("is of an unknown make")))?;

        let granted = Granted::for_building(self.folders, self.cache)?;
        let budget = Budget::new(2 * limits.memory()).into();
        let factory = InstanceFactory::new(self.name, linked, limits, granted, budget);
        let loaded = factory.ask(
            Role::Plugin,
            "at its top level",
            async |store, _, instance| {
                let load: Load<'_> = instance.get_typed_func(&mut *store, LOAD_EXPORT)?;
                Ok(
                    match load.call_async(&mut *store, (self.source,)).await?.0 {
                        Ok(files) => {
                            let keep = |state: crate::parts::State<'_>| parts.resumed_from(&state);
                            Ok((
                                snapshot::capture(&compiled, store, instance, keep).await?,
                                files,
                            ))
                        }
                        Err(refusal) => Err(refusal),
                    },
                )
            },
        );
        let (loaded, _) = loaded.map_err(|failure| Problem::new(failure.message))?;
        let (mut component, files) = loaded.map_err(Problem::new)?;
        stamp::add(&mut component, &self.digest(&files));
        Ok(component)
    }

    fn digest(&self, files: &[String]) -> Digest {
        let mut inputs = vec![self.recipe.into(), self.source.into()];
        for file in files {
            let content = file.strip_prefix('/').and_then(|file| {
                let (number, rest) = file.split_once('/')?;
                fs::read(self.folders.get(number.parse::<usize>().ok()?)?.join(rest)).ok()
            });
            inputs.extend(content.map(|content| format!("{file} {}", Digest::of(&content))));
        }
        Digest::of(serde_json::json!(inputs).to_string().as_bytes())
    }
}
