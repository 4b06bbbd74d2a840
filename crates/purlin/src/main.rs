//! The command line: arguments and the terminal.

fn main() {}
