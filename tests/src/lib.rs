//! End-to-end, contract and layering tests.
