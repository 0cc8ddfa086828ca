use std::ffi::c_char;

use super::Out;
use crate::call::{Answer, Call};
use crate::world::{Handle, handle_of};
use crate::{Gpu, Instance, code};

#[repr(C)]
struct PciInfo {
    bus_id_legacy: [u8; 16],
    domain: u32,
    bus: u32,
    device: u32,
    device_id: u32,
    subsystem_id: u32,
    bus_id: [u8; 32],
}

fn padded<const N: usize>(text: &str) -> [u8; N] {
    std::array::from_fn(|at| text.as_bytes().get(at).copied().unwrap_or(0))
}

/// Without the domain, whose width varies.
fn pci_address(gpu: &Gpu) -> String {
    format!(":{:02X}:{:02X}.0", gpu.pci_bus, gpu.pci_device)
}

fn profile(gpu: &Gpu, instance: &Instance) -> String {
    if !instance.profile.is_empty() {
        return instance.profile.clone();
    }
    let shared = gpu.gpu_instance_slices(instance);
    let whole = format!("{shared}g.{}gb", instance.memory_total_mib.div_ceil(1024));
    if instance.slices == shared { whole } else { format!("{}c.{whole}", instance.slices) }
}

/// A GPU's faults also strike the look-up of its handle.
fn hand_out(call: &mut Call, found: Handle, handle: Out<Handle>) -> Answer {
    call.device(found)?;
    handle.set(found)
}

exports! {
    fn nvmlDeviceGetCount_v2(call, count: Out<u32>) {
        count.set(call.world.scenario.gpus.len() as u32)
    }

    fn nvmlDeviceGetHandleByIndex_v2(call, index: u32, handle: Out<Handle>) {
        let found = call.world.scenario.gpus.get(index as usize).map(handle_of);
        hand_out(call, found.ok_or(code::INVALID_ARGUMENT)?, handle)
    }

    fn nvmlDeviceGetHandleByUUID(call, uuid: Out<c_char>, handle: Out<Handle>) {
        let uuid = uuid.text()?;
        let found = call.world.scenario.gpus.iter().find_map(|gpu| {
            let instances = gpu.mig.iter().flatten().map(|instance| &instance.uuid);
            let slot = [&gpu.uuid].into_iter().chain(instances).position(|it| *it == uuid)?;
            Some(handle_of(gpu) + slot)
        });
        hand_out(call, found.ok_or(code::NOT_FOUND)?, handle)
    }

    fn nvmlDeviceGetHandleByPciBusId_v2(call, address: Out<c_char>, handle: Out<Handle>) {
        let address = address.text()?.to_uppercase();
        let mut gpus = call.world.scenario.gpus.iter();
        let found = gpus.find(|gpu| address.ends_with(&pci_address(gpu))).map(handle_of);
        hand_out(call, found.ok_or(code::NOT_FOUND)?, handle)
    }

    fn nvmlDeviceGetIndex(call, device: Handle, index: Out<u32>) {
        index.set(call.device(device)?.index as u32)
    }

    fn nvmlDeviceGetMinorNumber(call, device: Handle, number: Out<u32>) {
        let device = call.whole(device)?;
        number.set(device.gpu.minor.unwrap_or(device.index as u32))
    }

    fn nvmlDeviceGetUUID(call, device: Handle, text: Out<c_char>, room: u32) {
        let device = call.device(device)?;
        text.set_text(room, device.instance.map_or(&device.gpu.uuid, |instance| &instance.uuid))
    }

    fn nvmlDeviceGetName(call, device: Handle, text: Out<c_char>, room: u32) {
        let device = call.device(device)?;
        let mut name = device.gpu.name_bytes.clone().unwrap_or(device.gpu.name.clone().into());
        if let Some(instance) = device.instance {
            name.extend(format!(" MIG {}", profile(device.gpu, instance)).bytes());
        }
        text.set_text(room, name)
    }

    fn nvmlDeviceGetSerial(call, device: Handle, text: Out<c_char>, room: u32) {
        text.set_text(room, &call.gpu(device)?.serial)
    }

    fn nvmlDeviceGetPciInfo_v3(call, device: Handle, info: Out<PciInfo>) {
        let gpu = call.gpu(device)?;
        info.set(PciInfo {
            bus_id_legacy: padded(&format!("0000{}", pci_address(gpu))),
            domain: 0,
            bus: gpu.pci_bus,
            device: gpu.pci_device,
            device_id: 0x2330_10de,
            subsystem_id: 0x16c1_10de,
            bus_id: padded(&format!("00000000{}", pci_address(gpu))),
        })
    }

    fn nvmlDeviceGetVirtualizationMode(call, device: Handle, mode: Out<u32>) {
        mode.set(call.gpu(device)?.virtualization_mode)
    }

    fn nvmlDeviceGetPersistenceMode(call, device: Handle, mode: Out<u32>) {
        call.gpu(device).and(mode.set(1))
    }
}
