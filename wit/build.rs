//! Binding generators take WIT only as a literal or a path, and a packaged crate has no path to this
//! one. So the text is written into a macro.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let contract = include_str!("generator.wit");
    let source = format!(
        r#"
/// Calls a binding generator's macro on the contract: `bind!(wit_bindgen::generate, option: value)`.
#[macro_export]
macro_rules! bind {{
    ($($generator:ident)::+, $($options:tt)*) => {{
        $($generator)::+!({{ inline: {contract:?}, $($options)* }});
    }};
}}"#
    );
    let folder = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    println!("cargo::rerun-if-changed=generator.wit");
    fs::write(Path::new(&folder).join("bind.rs"), source)
}
