//! Any bytes give a request, or an error that blames the request.
#![no_main]

use tillerman::base::{error, text};
use tillerman::protocol::request::{decode, parse_json_or_yaml};
use tillerman::{doctor, migrate, release, stack, tiller};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((kind, Ok(text))) = input.split_first().map(|(k, rest)| (k, text::decode(rest)))
    else {
        return;
    };
    let decoded = parse_json_or_yaml(&text).and_then(|raw| match kind {
        b'd' => decode::<doctor::DoctorRequest>(raw).map(drop),
        b'm' => decode::<migrate::MigrateRequest>(raw).map(drop),
        b's' => decode::<stack::StackRequest>(raw).map(drop),
        b't' => decode::<tiller::TillerRequest>(raw).map(drop),
        _ => decode::<release::ReleaseRequest>(raw).map(drop),
    });
    if let Err(failure) = decoded {
        assert!(error::is_bad_request(&failure), "{failure:?}");
    }
});
