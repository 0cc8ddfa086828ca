//! What never changes about a GPU.

use nvml_wrapper::Device;

use super::meter::{Refusals, Visit};
use model::query::Query;
use model::reading::Identity;
use model::text;

pub fn uuid(visit: &mut Visit<'_>, refusals: &mut Refusals, device: &Device<'_>) -> Option<String> {
    let uuid = visit.ask(refusals, Query::Uuid, || device.uuid()).ok()?;
    Some(text::clean(&uuid)).filter(|uuid| !uuid.is_empty())
}

/// Asks for whatever `identity` still lacks.
pub fn complete(
    visit: &mut Visit<'_>,
    refusals: &mut Refusals,
    device: &Device<'_>,
    identity: &mut Identity,
) {
    let pci_address = || {
        // The function is always 0, and the text form has eight digits of domain.
        device
            .pci_info()
            .map(|pci| format!("{:04x}:{:02x}:{:02x}.0", pci.domain, pci.bus, pci.device))
    };
    let fields: [(_, _, &dyn Fn() -> _); 3] = [
        (&mut identity.name, Query::Name, &|| device.name()),
        (&mut identity.serial, Query::Serial, &|| device.serial()),
        (&mut identity.pci_address, Query::Pci, &pci_address),
    ];
    for (field, query, call) in fields {
        if field.is_empty() {
            *field = text::clean(&visit.ask(refusals, query, call).unwrap_or_default());
        }
    }
    if identity.minor.is_none() {
        identity.minor = visit.ask(refusals, Query::Minor, || device.minor_number()).ok();
    }
}
