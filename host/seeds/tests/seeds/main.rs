mod binary_files;
mod csv;
mod folders;
mod hub;
mod json;
mod order;
mod support;
mod typing;
