//! Lists of .NET type names: a name is whole, and what stands around it does not change it.

#![no_main]

use ackwell_messages::type_name::full_names;

libfuzzer_sys::fuzz_target!(|list: &str| {
    let names: Vec<_> = full_names(list).collect();
    let mut rest = list;
    for &name in &names {
        assert!(!name.is_empty() && name == name.trim());
        rest = rest.split_once(name).expect("names are parts of the list, in its order").1;
        assert!(full_names(name).eq([name]));
    }
    // Only the last name can have a bracket that never closes.
    if let Some((last, closed)) = names.split_last() {
        let qualified: String = closed.iter().map(|name| format!(" {name}, A, Version=1.0.0.0;")).collect();
        assert_eq!(Vec::from_iter(full_names(&(qualified + last))), names);
    }
    if list.contains(['[', ']']) {
        return;
    }
    let plain = list.split(';').filter_map(|entry| entry.split(',').next()).map(str::trim);
    assert_eq!(Vec::from_iter(plain.filter(|name| !name.is_empty())), names);
    let generic = format!("Box`1[[{list}]]");
    assert!(full_names(&format!("{generic}, A;I")).eq([&*generic, "I"]));
});
