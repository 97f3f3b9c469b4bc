mod exports;
mod files;
mod journal;
mod merge;
mod rebuild;
mod resume;
mod statistics;
mod support;
