//! How many things of each kind a component defines, which gives the index of one that is added.
//!
//! A validator knows this too, but its work has no bound, so it runs only in the compiler's process.

use wasm_encoder::{ComponentSectionId as Id, RawSection};
use wasmparser::{
    BinaryReader, CanonicalFunction, ComponentAlias, ComponentExport, ComponentExternalKind,
    ComponentImport, ComponentOuterAliasKind, ExternalKind, FromReader, SectionLimited,
};

#[derive(Default)]
pub(super) struct Counts {
    pub(super) core_functions: u32,
    pub(super) memories: u32,
    pub(super) types: u32,
    pub(super) functions: u32,
}

impl Counts {
    /// `None` if the section is damaged.
    pub(super) fn add(&mut self, RawSection { id, data }: RawSection<'_>) -> Option<()> {
        if id == Id::Type as u8 {
            let added = BinaryReader::new(data, 0).read_var_u32().ok()?;
            // Each takes a byte or more, so no count can pass the size of the file.
            self.types += (added as usize <= data.len()).then_some(added)?;
        } else if id == Id::Import as u8 {
            each(data, |import: ComponentImport<'_>| {
                self.add_one(import.ty.kind())
            })?;
        } else if id == Id::Export as u8 {
            each(data, |export: ComponentExport<'_>| {
                self.add_one(export.kind)
            })?;
        } else if id == Id::CanonicalFunction as u8 {
            each(data, |function| match function {
                CanonicalFunction::Lift { .. } => self.functions += 1,
                _ => self.core_functions += 1,
            })?;
        } else if id == Id::Alias as u8 {
            each(data, |alias| match alias {
                ComponentAlias::InstanceExport { kind, .. } => self.add_one(kind),
                ComponentAlias::CoreInstanceExport { kind, .. } => {
                    self.core_functions += u32::from(kind == ExternalKind::Func);
                    self.memories += u32::from(kind == ExternalKind::Memory);
                }
                ComponentAlias::Outer { kind, .. } => {
                    self.types += u32::from(kind == ComponentOuterAliasKind::Type);
                }
            })?;
        }
        Some(())
    }

    fn add_one(&mut self, kind: ComponentExternalKind) {
        self.types += u32::from(kind == ComponentExternalKind::Type);
        self.functions += u32::from(kind == ComponentExternalKind::Func);
    }
}

fn each<'a, T: FromReader<'a>>(section: &'a [u8], mut visit: impl FnMut(T)) -> Option<()> {
    for item in SectionLimited::new(BinaryReader::new(section, 0)).ok()? {
        visit(item.ok()?);
    }
    Some(())
}
