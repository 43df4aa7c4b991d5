fn main() {
    // The modules are built into the binary, and cargo would not notice a new file among them.
    println!("cargo::rerun-if-changed=modules");
}
