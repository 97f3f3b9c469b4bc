//! Components that no SDK would build, from WebAssembly text.

use std::sync::Arc;

use serde_json::json;
use warpline_core::Problem;
use warpline_sandbox::Plugin;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::support::sandbox;

pub(crate) struct Guest {
    pub(crate) version: &'static str,
    pub(crate) start: &'static str,
    /// Runs with the first row's handle in `$row`. The text `2.5` is at address 900.
    pub(crate) generate: &'static str,
}

impl Default for Guest {
    fn default() -> Self {
        Self {
            version: warpline_wit::VERSION,
            start: "",
            generate: "(call $finish (local.get $row) (i32.const 900) (i32.const 1))",
        }
    }
}

impl Guest {
    pub(crate) fn load(&self) -> Result<Arc<Plugin>, Problem> {
        load_bytes(&self.component())
    }

    fn component(&self) -> Vec<u8> {
        let Self {
            version,
            start,
            generate,
        } = self;
        let about = r#"{"version":1,"column_type":"wat"}"#;
        let column = r#"{"version":1,"output":{"type":"integer"}}"#;
        let (about_bytes, column_bytes) = (about.len(), column.len());
        let rows = format!("\"warpline:generator/rows@{version}\"");
        let generator = format!("warpline:generator/generator@{version}");
        let text = format!(
            r#"(module
            (import {rows} "[method]batch.next" (func $next (param i32 i32)))
            (import {rows} "[method]row.finish" (func $finish (param i32 i32 i32)))
            (import {rows} "[resource-drop]column" (func $drop_column (param i32)))
            (import {rows} "[resource-drop]batch" (func $drop_batch (param i32)))
            (memory (export "memory") 1)
            (table $table 0 funcref)
            (data (i32.const 100) {about:?})
            (data (i32.const 200) {column:?})
            (data (i32.const 900) "2.5")
            (func $start (local $count i32) {start})
            (start $start)
            (func (export "{generator}#describe") (result i32)
                (i32.store (i32.const 0) (i32.const 100))
                (i32.store (i32.const 4) (i32.const {about_bytes}))
                (i32.const 0))
            (func (export "{generator}#describe-column") (param i32) (result i32)
                (call $drop_column (local.get 0))
                (i32.store (i32.const 4) (i32.const 200))
                (i32.store (i32.const 8) (i32.const {column_bytes}))
                (i32.const 0))
            (func (export "{generator}#generate") (param i32 i32) (local $row i32)
                (call $next (local.get 1) (i32.const 0))
                (local.set $row (i32.load (i32.const 4)))
                {generate}
                (call $drop_column (local.get 0))
                (call $drop_batch (local.get 1)))
            (func (export "warpline:generator/scheduling-metadata@{version}#get")
                (param i32) (result i32)
                (call $drop_column (local.get 0))
                (i32.const 0)))"#
        );
        let mut module = wat::parse_str(text).unwrap();
        let mut resolve = Resolve::default();
        let contract = warpline_wit::CONTRACT.replace(warpline_wit::VERSION, version);
        let package = resolve.push_str("generator.wit", &contract).unwrap();
        let world = resolve.select_world(&[package], Some("plugin")).unwrap();
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8).unwrap();
        ComponentEncoder::default()
            .module(&module)
            .unwrap()
            .encode()
            .unwrap()
    }
}

/// With half a second of processor time.
pub(crate) fn load_bytes(bytes: &[u8]) -> Result<Arc<Plugin>, Problem> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("guest.wasm"), bytes).unwrap();
    let entry = json!({"path": "guest.wasm", "limits": {"cpu_seconds": 0.5}});
    sandbox().load(&entry, folder.path())
}
