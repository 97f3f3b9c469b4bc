//! The other side of a plugin's calls: warpline in a component, and a script anywhere else.

#[cfg(target_arch = "wasm32")]
mod exports;
#[cfg(target_arch = "wasm32")]
mod imports;
#[cfg(not(target_arch = "wasm32"))]
mod scripted;

#[cfg(target_arch = "wasm32")]
pub use exports::Exports;
#[cfg(target_arch = "wasm32")]
pub(crate) use imports::*;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use scripted::*;

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, unreachable_pub)]
pub mod bindings {
    warpline_wit::bind!(
        wit_bindgen::generate,
        pub_export_macro: true,
        export_macro_name: "export_world",
    );
}
