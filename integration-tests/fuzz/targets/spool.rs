//! The libFuzzer entry point for `brine_fuzz::spool`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    brine_fuzz::spool::check(bytes);
});
