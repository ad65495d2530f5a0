//! The example that `EXAMPLE` names. Cargo builds no examples for `--test it`, and one program links faster than several.

macro_rules! examples {
    ($($name:ident),*) => {
        $(mod $name {
            include!(concat!("../../../worker/examples/", stringify!($name), ".rs"));

            pub fn run() -> std::process::ExitCode {
                main()
            }
        })*

        fn main() -> std::process::ExitCode {
            match std::env::var("EXAMPLE").as_deref() {
                $(Ok(stringify!($name)) => $name::run(),)*
                _ => panic!("EXAMPLE must be one of: {}", stringify!($($name),*)),
            }
        }
    };
}

examples!(hello, orders, documents, payment);
