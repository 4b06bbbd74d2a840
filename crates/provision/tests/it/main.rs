//! Tests of the provisioners, against a real shell and a real sshd.

mod file;
mod local_exec;
mod login;
mod remote_exec;
mod support;
