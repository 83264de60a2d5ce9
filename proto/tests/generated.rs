//! The generated code is committed, so that building needs no protobuf compiler.

use std::fs;
use std::path::Path;

use prost::Message;
use prost_types::{DescriptorProto, FileDescriptorSet};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn compiled() -> FileDescriptorSet {
    let dir = Path::new(ROOT).join("proto");
    let sources = fs::read_dir(&dir).unwrap();
    let mut sources: Vec<_> = sources.map(|entry| entry.unwrap().path()).collect();
    sources.sort();
    protox::compile(sources, [dir]).unwrap()
}

#[test]
fn the_generated_code_matches_the_proto_files() {
    let (mut descriptors, out) = (compiled(), tempfile::tempdir().unwrap());
    tonic_prost_build::configure()
        .out_dir(out.path())
        .btree_map(".")
        .bytes(".")
        .emit_rerun_if_changed(false)
        .compile_fds(descriptors.clone())
        .unwrap();
    // Of the source, reflection needs only our own comments.
    for file in &mut descriptors.file {
        let is_ours = file.package() == "refute.v1";
        let source = file.source_code_info.get_or_insert_default();
        (source.location).retain(|place| is_ours && place.leading_comments.is_some());
    }

    let code = fs::read(out.path().join("refute.v1.rs")).unwrap();
    for (name, fresh) in [
        ("refute.v1.rs", code),
        ("descriptors.bin", descriptors.encode_to_vec()),
    ] {
        let committed = Path::new(ROOT).join("src/generated").join(name);
        if std::env::var_os("REGENERATE").is_some() {
            fs::write(&committed, &fresh).unwrap();
        }
        assert!(
            fs::read(committed).unwrap() == fresh,
            "run `REGENERATE=1 cargo test -p refute-proto --test generated`"
        );
    }
}

/// Adds a message and its parts, each with the numbers by which `descriptor.proto` leads to it.
fn list_parts(message: &DescriptorProto, path: Vec<i32>, parts: &mut Vec<(String, Vec<i32>)>) {
    if message.options.as_ref().is_some_and(|it| it.map_entry()) {
        return;
    }
    let under = |tag: i32, index: i32| [&path[..], &[tag, index]].concat();
    for (field, index) in message.field.iter().zip(0..) {
        let name = format!("{}.{}", message.name(), field.name());
        parts.push((name, under(2, index)));
    }
    for (nested, index) in message.nested_type.iter().zip(0..) {
        list_parts(nested, under(3, index), parts);
    }
    parts.push((message.name().to_owned(), path));
}

#[test]
fn every_method_message_field_and_enum_has_a_comment() {
    let (mut bare, mut count) = (Vec::new(), 0);
    for file in compiled().file {
        if file.package() != "refute.v1" {
            continue;
        }
        let mut parts = Vec::new();
        for (message, index) in file.message_type.iter().zip(0..) {
            list_parts(message, vec![4, index], &mut parts);
        }
        let enums = file.enum_type.iter().zip(0..);
        parts.extend(enums.map(|(it, index)| (it.name().to_owned(), vec![5, index])));
        for (service, at) in file.service.iter().zip(0..) {
            let methods = service.method.iter().zip(0..);
            parts.extend(methods.map(|(it, index)| (it.name().to_owned(), vec![6, at, 2, index])));
        }
        let places = file.source_code_info.unwrap().location;
        count += parts.len();
        bare.extend(parts.into_iter().filter_map(|(name, path)| {
            let place = places.iter().find(|place| place.path == path).unwrap();
            place.leading_comments.is_none().then_some(name)
        }));
    }
    assert!(count > 500 && bare.is_empty(), "{bare:?} of {count}");
}
