//! This machine: its processes, ports and certificates, and the programs of a control plane.

pub(crate) mod binaries;
pub(crate) mod causes;
pub(crate) mod listen;
pub(crate) mod logging;
pub(crate) mod manifest_command;
pub(crate) mod pki;
pub(crate) mod process;
pub(crate) mod runtime;
