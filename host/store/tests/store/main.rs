mod exports;
mod files;
mod journal;
mod merge;
mod resume;
mod statistics;
mod support;
