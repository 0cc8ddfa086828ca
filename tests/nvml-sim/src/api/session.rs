use std::ffi::c_char;
use std::io::{self, Write};
use std::sync::atomic::Ordering::SeqCst;

use super::Out;
use crate::call::{Answer, Call, SESSIONS};
use crate::{Driver, code};

const STUB_BANNER: &str = "\n!!!!!!!!!!!!!!!!\nWARNING: this is the stub libnvidia-ml.so, \
    which is only for linking.\n!!!!!!!!!!!!!!!!\n";

fn init(call: &Call) -> Answer {
    match call.world.scenario.driver {
        Driver::Loaded => {
            SESSIONS.fetch_add(1, SeqCst);
            Ok(())
        }
        Driver::Unloaded => Err(code::DRIVER_NOT_LOADED),
        Driver::Mismatch => Err(code::LIB_RM_VERSION_MISMATCH),
        Driver::NoPermission => Err(code::NO_PERMISSION),
        Driver::Stub => {
            let _ = io::stdout().write_all(STUB_BANNER.as_bytes());
            Err(code::DRIVER_NOT_LOADED)
        }
    }
}

exports! {
    fn nvmlInit_v2(call) { init(call) }

    fn nvmlInitWithFlags(call, _flags: u32) { init(call) }

    fn nvmlShutdown(_) {
        SESSIONS.fetch_sub(1, SeqCst);
        Ok(())
    }

    fn nvmlSystemGetDriverVersion(call, text: Out<c_char>, room: u32) {
        text.set_text(room, &call.world.scenario.driver_version)
    }

    fn nvmlSystemGetNVMLVersion(call, text: Out<c_char>, room: u32) {
        text.set_text(room, format!("13.{}", call.world.scenario.driver_version))
    }

    fn nvmlSystemGetCudaDriverVersion(_, version: Out<i32>) { version.set(13_000) }

    fn nvmlSystemGetCudaDriverVersion_v2(_, version: Out<i32>) { version.set(13_000) }
}

#[unsafe(no_mangle)]
extern "C" fn nvmlErrorString(_code: code::Code) -> *const c_char {
    c"simulated error".as_ptr()
}
