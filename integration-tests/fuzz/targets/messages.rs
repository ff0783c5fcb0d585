//! The libFuzzer entry point for `brine_fuzz::messages`.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    brine_fuzz::messages::check(bytes);
});
