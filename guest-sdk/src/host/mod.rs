//! The other side of a plugin's calls: warpline in a component, and a script anywhere else.

#[cfg(target_arch = "wasm32")]
mod exports;
#[cfg(target_arch = "wasm32")]
mod imports;
#[cfg(not(target_arch = "wasm32"))]
mod scripted;
#[cfg(not(target_arch = "wasm32"))]
mod scripted_chat;

#[cfg(target_arch = "wasm32")]
pub use exports::Exports;
#[cfg(target_arch = "wasm32")]
pub(crate) use imports::*;
#[cfg(not(target_arch = "wasm32"))]
pub(crate) use {scripted::*, scripted_chat::*};

#[cfg(target_arch = "wasm32")]
#[allow(unsafe_code, unreachable_pub)]
pub mod bindings {
    warpline_wit::bind!(
        wit_bindgen::generate,
        world: "plugin-with-set-up",
        pub_export_macro: true,
        export_macro_name: "export_world",
    );
}
