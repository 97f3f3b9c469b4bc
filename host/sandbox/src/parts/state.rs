//! A component's memory and globals, as a module of their own.

use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{
    CodeSection, ConstExpr, DataSection, EntityType, ExportKind, ExportSection, Function,
    FunctionSection, GlobalSection, GlobalType, Ieee32, Ieee64, MemArg, MemorySection, MemoryType,
    Module, ModuleType, TypeSection, ValType,
};
use wasmparser::{Data, DataKind, Operator};

use super::MOST_ITEMS;
use super::code::Import;

/// What the code imports its state from.
pub(super) const NAMESPACE: &str = "warpline:state";
pub(super) const MEMORY: &str = "memory";
/// The function that gives the memory, followed by each global in [`GLOBAL_BYTES`].
pub(super) const CAPTURE: &str = "capture";

const PAGE_BYTES: usize = 1 << 16;
const GLOBAL_BYTES: usize = size_of::<u64>();
/// Captured memory is stored as runs of blocks that are not all zeros. A module may have 100,000 runs.
const MOST_BLOCKS: usize = 100_000;

/// What all states of one component have in common.
#[derive(Clone)]
pub(crate) struct StateType {
    /// With a minimum of 0, so that the code is the same for a state of any size.
    memory: MemoryType,
    globals: Vec<GlobalType>,
}

pub(crate) struct State<'a> {
    pub(crate) of_type: StateType,
    pages: u64,
    /// Each with its address.
    data: Vec<(u32, &'a [u8])>,
    /// The bits of each.
    globals: Vec<u64>,
}

/// Gathers the state of a component's modules.
#[derive(Default)]
pub(super) struct Builder<'a> {
    memory: Option<MemoryType>,
    data: Vec<(u32, &'a [u8])>,
    globals: Vec<(GlobalType, u64)>,
}

impl<'a> Builder<'a> {
    /// Takes a memory, and those of its module's `data` segments that fill it.
    pub(super) fn take_memory(
        &mut self,
        memory: wasmparser::MemoryType,
        data: &mut Vec<Data<'a>>,
    ) -> Option<Import<'static>> {
        let memory = RoundtripReencoder.memory_type(memory).ok()?;
        let is_plain = !memory.memory64 && !memory.shared && memory.page_size_log2.is_none();
        if !is_plain || self.memory.replace(memory).is_some() {
            return None;
        }
        // Code names a passive segment by its index, so those before the last one keep their places.
        let last_passive = data
            .iter()
            .rposition(|segment| matches!(segment.kind, DataKind::Passive));
        for segment in data.iter_mut() {
            if let DataKind::Active { offset_expr, .. } = &segment.kind {
                self.data
                    .push((constant(offset_expr)?.try_into().ok()?, segment.data));
                (segment.kind, segment.data) = (DataKind::Passive, &[]);
            }
        }
        data.truncate(last_passive.map_or(0, |last| last + 1));
        Some((NAMESPACE, MEMORY.into(), of_any_size(memory).into()))
    }

    pub(super) fn take_global(
        &mut self,
        global: &wasmparser::Global<'_>,
    ) -> Option<Import<'static>> {
        let of_type = RoundtripReencoder.global_type(global.ty).ok()?;
        let name = global_name(self.globals.len());
        self.globals.push((of_type, constant(&global.init_expr)?));
        (self.globals.len() <= MOST_ITEMS).then_some((NAMESPACE, name, of_type.into()))
    }

    pub(super) fn finish(self) -> Option<State<'a>> {
        let (types, globals) = self.globals.into_iter().unzip();
        Some(State {
            of_type: StateType {
                memory: of_any_size(self.memory?),
                globals: types,
            },
            pages: self.memory?.minimum,
            data: self.data,
            globals,
        })
    }
}

impl StateType {
    /// The state in the bytes that [`CAPTURE`] gave.
    pub(crate) fn read<'a>(&self, captured: &'a [u8]) -> Option<State<'a>> {
        let size = captured
            .len()
            .checked_sub(self.globals.len() * GLOBAL_BYTES)?;
        let (memory, globals) = captured.split_at(size);
        let block = size.div_ceil(MOST_BLOCKS).next_power_of_two();
        let mut data = Vec::<(u32, &[u8])>::new();
        for (start, bytes) in (0..).step_by(block).zip(memory.chunks(block)) {
            if bytes.iter().fold(0, |bits, byte| bits | byte) != 0 {
                let run = data.pop_if(|(at, run)| *at as usize + run.len() == start);
                let from = run.map_or(start, |(at, _)| at as usize);
                data.push((from as u32, &memory[from..start + bytes.len()]));
            }
        }
        Some(State {
            of_type: self.clone(),
            pages: (size / PAGE_BYTES) as u64,
            data,
            globals: globals
                .as_chunks()
                .0
                .iter()
                .copied()
                .map(u64::from_le_bytes)
                .collect(),
        })
    }

    pub(super) fn module_type(&self) -> ModuleType {
        let mut module = ModuleType::new();
        module.ty().function([], [ValType::I32]);
        module.export(CAPTURE, EntityType::Function(0));
        module.export(MEMORY, self.memory.into());
        for (index, global) in self.globals.iter().enumerate() {
            module.export(&global_name(index), (*global).into());
        }
        module
    }

    /// Writes the globals to new pages, and after them the address and length of all that comes before.
    fn capture(&self) -> Function {
        let at = |offset: usize| MemArg {
            offset: offset as u64,
            align: 0,
            memory_index: 0,
        };
        let (size, globals_bytes) = (0, self.globals.len() * GLOBAL_BYTES);
        let mut function = Function::new([(1, ValType::I32)]);
        let mut code = function.instructions();
        code.i32_const((globals_bytes + 8).div_ceil(PAGE_BYTES) as i32)
            .memory_grow(0);
        code.i32_const(PAGE_BYTES as i32).i32_mul().local_set(size);
        for (index, global) in self.globals.iter().enumerate() {
            let place = at(index * GLOBAL_BYTES);
            code.local_get(size).global_get(index as u32);
            match global.val_type {
                ValType::I32 => code.i32_store(place),
                ValType::F32 => code.f32_store(place),
                ValType::F64 => code.f64_store(place),
                _ => code.i64_store(place),
            };
        }
        code.local_get(size)
            .local_get(size)
            .i32_const(globals_bytes as i32)
            .i32_add();
        code.i32_store(at(globals_bytes + 4));
        code.local_get(size)
            .i32_const(globals_bytes as i32)
            .i32_add()
            .end();
        function
    }
}

impl State<'_> {
    pub(crate) fn module(&self) -> Vec<u8> {
        let (mut types, mut globals) = (TypeSection::new(), GlobalSection::new());
        let (mut exports, mut data) = (ExportSection::new(), DataSection::new());
        types.ty().function([], [ValType::I32]);
        exports.export(CAPTURE, ExportKind::Func, 0);
        exports.export(MEMORY, ExportKind::Memory, 0);
        for (index, (global, &bits)) in self.of_type.globals.iter().zip(&self.globals).enumerate() {
            let value = match global.val_type {
                ValType::I32 => ConstExpr::i32_const(bits as i32),
                ValType::F32 => ConstExpr::f32_const(Ieee32::new(bits as u32)),
                ValType::F64 => ConstExpr::f64_const(Ieee64::new(bits)),
                _ => ConstExpr::i64_const(bits as i64),
            };
            globals.global(*global, &value);
            exports.export(&global_name(index), ExportKind::Global, index as u32);
        }
        for &(address, bytes) in &self.data {
            data.active(
                0,
                &ConstExpr::i32_const(address as i32),
                bytes.iter().copied(),
            );
        }
        let memory = MemoryType {
            minimum: self.pages,
            ..self.of_type.memory
        };
        let mut module = Module::new();
        module
            .section(&types)
            .section(FunctionSection::new().function(0))
            .section(MemorySection::new().memory(memory))
            .section(&globals)
            .section(&exports)
            .section(CodeSection::new().function(&self.of_type.capture()))
            .section(&data);
        module.finish()
    }
}

pub(super) fn of_any_size(memory: MemoryType) -> MemoryType {
    MemoryType {
        minimum: 0,
        ..memory
    }
}

fn global_name(index: usize) -> String {
    format!("g{index}")
}

/// The bits of an expression that is one number.
fn constant(expression: &wasmparser::ConstExpr<'_>) -> Option<u64> {
    let mut operators = expression.get_operators_reader();
    let bits = match operators.read().ok()? {
        Operator::I32Const { value } => (value as u32).into(),
        Operator::I64Const { value } => value as u64,
        Operator::F32Const { value } => value.bits().into(),
        Operator::F64Const { value } => value.bits(),
        _ => return None,
    };
    operators.is_end_then_eof().then_some(bits)
}
