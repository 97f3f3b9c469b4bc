//! One core module, less its state.

use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{
    DataCountSection, DataSection, EntityType, ImportSection, Module, ModuleType, RawSection,
    SectionId as Id,
};
use wasmparser::{BinaryReader, Data, DataKind, ExternalKind, FromReader, SectionLimited};

use super::{sections_of, state};

/// The functions with which WASI's adapter and its C library forget their handles before a snapshot.
const RESETS: [&str; 2] = ["reset_adapter_state", "__wasilibc_reset_preopens"];

pub(crate) struct Code {
    pub(crate) module: Vec<u8>,
    /// The module without what initialises it, where that differs. It suits a captured state, in which
    /// that has been done.
    pub(crate) uninitialising: Option<Vec<u8>>,
    pub(super) of_type: ModuleType,
    pub(super) takes_state: bool,
    pub(super) resets: Vec<&'static str>,
}

impl Code {
    /// Moves the module's state to `state`, and imports it from there. An import comes before all that a
    /// module defines, so no index changes as long as all its globals move or none does.
    pub(super) fn of<'a>(wasm: &'a [u8], state: &mut state::Builder<'a>) -> Option<Self> {
        let mut sections = sections_of(wasm).filter(|_| wasmparser::Parser::is_core_wasm(wasm))?;
        let mut imports = Vec::new();
        for group in items(&sections, Id::Import)? {
            // Imports that share a namespace could grow without bound when written one by one.
            let wasmparser::Imports::Single(_, import) = group else {
                return None;
            };
            let of_type = match RoundtripReencoder.entity_type(import.ty).ok()? {
                EntityType::Memory(memory) => state::of_any_size(memory).into(),
                other => other,
            };
            imports.push((import.module, import.name.to_owned(), of_type));
        }
        let own_imports = imports.len();

        let mut data = items::<Data<'_>>(&sections, Id::Data)?;
        for memory in items(&sections, Id::Memory)? {
            if imports
                .iter()
                .any(|import| matches!(import.2, EntityType::Memory(_)))
            {
                return None;
            }
            imports.push(state.take_memory(memory, &mut data)?);
            sections.retain(|section| section.id != Id::Memory as u8);
        }
        let globals = items::<wasmparser::Global<'_>>(&sections, Id::Global)?;
        if globals.iter().any(|global| global.ty.mutable) {
            for global in &globals {
                imports.push(state.take_global(global)?);
            }
            sections.retain(|section| section.id != Id::Global as u8);
        }

        let is_active = |segment: &Data<'_>| matches!(segment.kind, DataKind::Active { .. });
        let initialises = data.iter().any(is_active) || reader(&sections, Id::Start).is_some();
        let exports = items::<wasmparser::Export<'_>>(&sections, Id::Export)?;
        let is_exported = |name: &&str| exports.iter().any(|export| export.name == *name);
        Some(Self {
            module: encode(&sections, &imports, &data, true)?,
            uninitialising: initialises
                .then(|| encode(&sections, &imports, &data, false))
                .flatten(),
            of_type: module_type(&sections, &imports, &exports)?,
            takes_state: imports.len() > own_imports,
            resets: RESETS.into_iter().filter(is_exported).collect(),
        })
    }

    pub(super) fn resumed(&self) -> &[u8] {
        self.uninitialising.as_ref().unwrap_or(&self.module)
    }
}

/// The namespace, name and type of an import.
pub(super) type Import<'a> = (&'a str, String, EntityType);

fn reader<'a>(sections: &[RawSection<'a>], id: Id) -> Option<BinaryReader<'a>> {
    let section = sections.iter().find(|section| section.id == id as u8)?;
    Some(BinaryReader::new(section.data, 0))
}

/// None where the module has no such section, and `None` where that is damaged.
fn items<'a, T: FromReader<'a>>(sections: &[RawSection<'a>], id: Id) -> Option<Vec<T>> {
    reader(sections, id).map_or(Some(Vec::new()), |reader| {
        let items = SectionLimited::new(reader).ok()?.into_iter();
        items.collect::<Result<_, _>>().ok()
    })
}

fn encode(
    sections: &[RawSection<'_>],
    imports: &[Import<'_>],
    data: &[Data<'_>],
    initialises: bool,
) -> Option<Vec<u8>> {
    let (mut import_section, mut data_section) = (ImportSection::new(), DataSection::new());
    for (namespace, name, of_type) in imports {
        import_section.import(namespace, name, *of_type);
    }
    for segment in data {
        match segment.kind {
            DataKind::Active { .. } if !initialises => _ = data_section.passive([]),
            _ => RoundtripReencoder
                .parse_data(&mut data_section, segment.clone())
                .ok()?,
        }
    }
    let mut module = Module::new();
    let is_type = |section: &&RawSection<'_>| section.id == Id::Type as u8;
    sections
        .iter()
        .filter(is_type)
        .for_each(|types| _ = module.section(types));
    module.section(&import_section);
    for section in sections {
        let is = |id: Id| section.id == id as u8;
        if is(Id::Data) {
            module.section(&data_section);
        } else if is(Id::DataCount) {
            module.section(&DataCountSection {
                count: data_section.len(),
            });
        } else if !(is(Id::Type) || is(Id::Import) || is(Id::Start) && !initialises) {
            module.section(section);
        }
    }
    Some(module.finish())
}

fn module_type(
    sections: &[RawSection<'_>],
    imports: &[Import<'_>],
    exports: &[wasmparser::Export<'_>],
) -> Option<ModuleType> {
    let (mut of_module, mut same) = (ModuleType::new(), RoundtripReencoder);
    if let Some(reader) = reader(sections, Id::Type) {
        for function in wasmparser::TypeSectionReader::new(reader)
            .ok()?
            .into_iter_err_on_gc_types()
        {
            of_module
                .ty()
                .func_type(&same.func_type(function.ok()?).ok()?);
        }
    }
    let mut entities = Vec::new();
    for (namespace, name, of_type) in imports {
        of_module.import(namespace, name, *of_type);
        entities.push(*of_type);
    }
    entities.extend(
        items(sections, Id::Function)?
            .into_iter()
            .map(EntityType::Function),
    );
    for table in items::<wasmparser::Table<'_>>(sections, Id::Table)? {
        entities.push(same.table_type(table.ty).ok()?.into());
    }
    for global in items::<wasmparser::Global<'_>>(sections, Id::Global)? {
        entities.push(same.global_type(global.ty).ok()?.into());
    }
    for tag in items(sections, Id::Tag)? {
        entities.push(same.tag_type(tag).ok()?.into());
    }

    let kind_of = |entity: &EntityType| match entity {
        EntityType::Function(_) | EntityType::FunctionExact(_) => ExternalKind::Func,
        EntityType::Table(_) => ExternalKind::Table,
        EntityType::Memory(_) => ExternalKind::Memory,
        EntityType::Global(_) => ExternalKind::Global,
        EntityType::Tag(_) => ExternalKind::Tag,
    };
    let mut by_kind = std::collections::HashMap::<u8, Vec<EntityType>>::new();
    for entity in entities {
        by_kind
            .entry(kind_of(&entity) as u8)
            .or_default()
            .push(entity);
    }
    for export in exports {
        let of_kind = by_kind.get(&(export.kind as u8))?;
        of_module.export(export.name, *of_kind.get(export.index as usize)?);
    }
    Some(of_module)
}
