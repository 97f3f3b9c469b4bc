//! Text from outside: the answer in a model's reply, and how such text and numbers are printed.

mod dollars;
mod float;
pub mod reply;
mod terminal;

pub use dollars::Dollars;
pub use float::{EXACT_INTEGERS, PythonFloat};
pub use terminal::{continued, excerpt, one_line, printable, root_cause};
