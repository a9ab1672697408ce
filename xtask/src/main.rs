//! The project's demo, test and benchmark commands.

fn main() {}
