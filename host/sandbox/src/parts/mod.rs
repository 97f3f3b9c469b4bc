//! A component taken apart into its state, its code and a shell that joins the two.
//!
//! The *state* is the memory and the globals, which move into a small module of their own. What is left
//! of each core module is *code*. The *shell* is the component with an import in the place of each
//! module. Each part is compiled and cached alone, which gives two things:
//!
//! - All Python plugins have the same code, as have all JavaScript ones, so an edit compiles only state.
//! - The same code can start from another state, such as the one that a column's set-up left.

mod code;
mod counts;
mod state;

use wasm_encoder::reencode::{ReencodeComponent, RoundtripReencoder};
use wasm_encoder::{
    Alias, CanonicalFunctionSection, CanonicalOption, Component, ComponentAliasSection,
    ComponentExportKind, ComponentExportSection, ComponentImportSection, ComponentSectionId as Id,
    ComponentTypeRef, ComponentTypeSection, ComponentValType, CoreTypeSection, ExportKind,
    InstanceSection, ModuleArg, PrimitiveValType, RawSection,
};
use wasmparser::{BinaryReader, ComponentAlias, Instance, Parser, Payload};

pub(crate) use code::Code;
use counts::Counts;
pub(crate) use state::{State, StateType};

/// The shell's import of the state.
pub(crate) const STATE_IMPORT: &str = "warpline-state";
/// The shell's export that gives the bytes for [`StateType::read`].
pub(crate) const CAPTURE_EXPORT: &str = "warpline-capture";
const MOST_MODULES: usize = 200;
/// Of sections, of items in a section, and of globals. A component with more is left whole, since it is
/// taken apart before any limit on compiling applies.
const MOST_ITEMS: usize = 200_000;
const HEADER_BYTES: usize = 8;

/// The shell's import of the code module at `index`.
pub(crate) fn code_import(index: usize) -> String {
    format!("warpline-code-m{index}")
}

/// One of the shell's exports that make the guest drop its WASI handles.
pub(crate) fn reset_export(index: usize) -> String {
    format!("warpline-reset-f{index}")
}

pub(crate) struct Parts<'a> {
    pub(crate) state: State<'a>,
    pub(crate) code: Vec<Code>,
    sections: Vec<Section<'a>>,
    counts: Counts,
    /// The core instance and the name of each function that drops WASI handles.
    resets: Vec<(u32, &'static str)>,
}

/// A section of the component. The state's module and instance come before all others, so each index of
/// a core module or a core instance is one higher than it was.
enum Section<'a> {
    Module(usize),
    Instances(InstanceSection),
    Aliases(ComponentAliasSection),
    Unchanged(RawSection<'a>),
}

impl<'a> Parts<'a> {
    /// `None` for a component that is not built as the usual tools build one: with one memory, and
    /// with modules that are at its top level and instantiated once.
    pub(crate) fn of(wasm: &'a [u8]) -> Option<Self> {
        let (mut state, mut code) = (state::Builder::default(), Vec::new());
        let (mut sections, mut resets) = (Vec::new(), Vec::new());
        let (mut instantiated, mut instances) = (Vec::new(), 0);
        let mut counts = Counts::default();
        for section @ RawSection { id, data } in sections_of(wasm)? {
            counts.add(section)?;
            let reader = BinaryReader::new(data, 0);
            sections.push(if id == Id::CoreModule as u8 && code.len() < MOST_MODULES {
                code.push(Code::of(data, &mut state)?);
                Section::Module(code.len() - 1)
            } else if id == Id::CoreInstance as u8 {
                let mut moved = InstanceSection::new();
                for instance in wasmparser::InstanceSectionReader::new(reader).ok()? {
                    instances += 1;
                    let instance = instance.ok()?;
                    let Instance::Instantiate { module_index, args } = instance else {
                        RoundtripReencoder
                            .parse_instance(&mut moved, instance)
                            .ok()?;
                        continue;
                    };
                    let module: &Code = code.get(module_index as usize)?;
                    instantiated.push(module_index as usize);
                    resets.extend(module.resets.iter().map(|name| (instances, *name)));
                    let args = (args
                        .iter()
                        .map(|arg| (arg.name, arg.index.saturating_add(1))))
                    .chain(module.takes_state.then_some((state::NAMESPACE, 0)))
                    .map(|(name, instance)| (name, ModuleArg::Instance(instance)));
                    moved.instantiate(module_index + 1, Vec::from_iter(args));
                }
                Section::Instances(moved)
            } else if id == Id::Alias as u8 {
                Section::Aliases(moved_aliases(reader)?)
            } else if id == Id::CoreModule as u8
                || id == Id::CoreType as u8
                || id == Id::Component as u8 && has_core_parts(data)
            {
                return None;
            } else if id == Id::CoreCustom as u8 {
                continue;
            } else {
                Section::Unchanged(section)
            });
        }
        instantiated.sort_unstable();
        instantiated.into_iter().eq(0..code.len()).then_some(Self {
            state: state.finish()?,
            code,
            sections,
            counts,
            resets,
        })
    }

    pub(crate) fn count_of_resets(&self) -> usize {
        self.resets.len()
    }

    /// A whole component that starts from `state`, which was captured from this one.
    pub(crate) fn resumed_from(&self, state: &State<'_>) -> Vec<u8> {
        let state = state.module();
        self.assemble(|component, index| {
            let data = index.map_or(&*state, |index| self.code[index].resumed());
            component.section(&RawSection {
                id: Id::CoreModule as u8,
                data,
            });
        })
        .finish()
    }

    pub(crate) fn shell(&self) -> Vec<u8> {
        let state_type = self.state.of_type.module_type();
        let mut shell = self.assemble(|component, index| {
            let (name, of_type, position) = match index {
                None => (STATE_IMPORT.into(), &state_type, 0),
                Some(index) => (code_import(index), &self.code[index].of_type, index + 1),
            };
            let (mut types, mut imports) = (CoreTypeSection::new(), ComponentImportSection::new());
            types.ty().module(of_type);
            imports.import(name.as_str(), ComponentTypeRef::Module(position as u32));
            component.section(&types).section(&imports);
        });
        self.export_capture_and_resets(&mut shell);
        shell.finish()
    }

    /// `add_module` adds the code module at an index, or else the state.
    fn assemble(&self, add_module: impl Fn(&mut Component, Option<usize>)) -> Component {
        let mut component = Component::new();
        add_module(&mut component, None);
        component.section(InstanceSection::new().instantiate::<_, &str>(0, []));
        for section in &self.sections {
            match section {
                Section::Module(index) => add_module(&mut component, Some(*index)),
                Section::Instances(section) => _ = component.section(section),
                Section::Aliases(section) => _ = component.section(section),
                Section::Unchanged(section) => _ = component.section(section),
            }
        }
        component
    }

    fn export_capture_and_resets(&self, shell: &mut Component) {
        let counts = &self.counts;
        let (bytes_type, memory) = (counts.types, counts.memories);

        let mut types = ComponentTypeSection::new();
        types.defined_type().list(PrimitiveValType::U8);
        for result in [Some(ComponentValType::Type(bytes_type)), None] {
            (types.function().params::<_, ComponentValType>([])).result(result);
        }
        let mut aliases = ComponentAliasSection::new();
        let mut alias = |instance, kind, name| {
            aliases.alias(Alias::CoreInstanceExport {
                instance,
                kind,
                name,
            });
        };
        alias(0, ExportKind::Memory, state::MEMORY);
        let (mut lifts, mut exports) = (
            CanonicalFunctionSection::new(),
            ComponentExportSection::new(),
        );
        let resets = (self.resets.iter().enumerate()).map(|(index, &(instance, name))| {
            (instance, name, reset_export(index), bytes_type + 2)
        });
        let capture = (0, state::CAPTURE, CAPTURE_EXPORT.into(), bytes_type + 1);
        for (added, (instance, name, export, of_type)) in (0..).zip(resets.chain([capture])) {
            alias(instance, ExportKind::Func, name);
            lifts.lift(
                counts.core_functions + added,
                of_type,
                [CanonicalOption::Memory(memory)],
            );
            let function = counts.functions + added;
            exports.export(export.as_str(), ComponentExportKind::Func, function, None);
        }
        shell
            .section(&types)
            .section(&aliases)
            .section(&lifts)
            .section(&exports);
    }
}

/// The sections of a module or a component.
fn sections_of(wasm: &[u8]) -> Option<Vec<RawSection<'_>>> {
    let mut reader = BinaryReader::new(wasm.get(HEADER_BYTES..)?, 0);
    let mut sections = Vec::new();
    while !reader.eof() {
        let (id, size) = (reader.read_u8().ok()?, reader.read_var_u32().ok()?);
        let data = reader.read_bytes(size as usize).ok()?;
        // A section that lists items starts with their number.
        let items = BinaryReader::new(data, 0).read_var_u32().ok()?;
        if sections.len().max(items as usize) > MOST_ITEMS {
            return None;
        }
        sections.push(RawSection { id, data });
    }
    Some(sections)
}

fn moved_aliases(reader: BinaryReader<'_>) -> Option<ComponentAliasSection> {
    let mut moved = ComponentAliasSection::new();
    for alias in wasmparser::ComponentAliasSectionReader::new(reader).ok()? {
        let mut alias = alias.ok()?;
        if let ComponentAlias::CoreInstanceExport { instance_index, .. } = &mut alias {
            *instance_index = instance_index.saturating_add(1);
        }
        moved.alias(RoundtripReencoder.component_alias(alias).ok()?);
    }
    Some(moved)
}

fn has_core_parts(component: &[u8]) -> bool {
    Parser::new(0).parse_all(component).any(|payload| {
        matches!(
            payload,
            Err(_) | Ok(Payload::ModuleSection { .. } | Payload::InstanceSection(_))
        )
    })
}
