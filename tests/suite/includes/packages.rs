//! The kernels of Debian's darktable and hashcat packages, and the options that build them.

use std::path::{Path, PathBuf};

pub struct Package {
    pub kernels: Vec<PathBuf>,
    pub options: String,
}

pub fn darktable() -> Package {
    let directory = unpacked("darktable/kernels");
    Package { kernels: kernels(&directory), options: format!("-w -I {}", directory.display()) }
}

pub fn hashcat() -> Package {
    let directory = unpacked("hashcat/OpenCL");
    let mut kernels = kernels(&directory);
    kernels.retain(|path| !path.file_name().unwrap().as_encoded_bytes().starts_with(b"inc_"));
    let options = format!(
        "-D KERNEL_STATIC -D INCLUDE_PATH={} -D XM2S(x)=#x -D M2S(x)=XM2S(x) -D LOCAL_MEM_TYPE=2 \
         -D VENDOR_ID=64 -D CUDA_ARCH=0 -D VECT_SIZE=1 -D DEVICE_TYPE=2 -D DGST_R0=0 -D DGST_R1=3 \
         -D DGST_R2=2 -D DGST_R3=1 -D DGST_ELEM=4 -D KERN_TYPE=0 -D ATTACK_EXEC=11 \
         -D ATTACK_KERN=0 -D ATTACK_MODE=0 -w",
        directory.display()
    );
    Package { kernels, options }
}

fn unpacked(name: &str) -> PathBuf {
    let default = || Path::new(env!("CARGO_MANIFEST_DIR")).join("target/test-deps");
    let root = std::env::var_os("CLSTASH_TEST_DEPS").map_or_else(default, PathBuf::from);
    let path = root.join("packages/usr/share").join(name);
    path.canonicalize()
        .unwrap_or_else(|error| panic!("{}: {error}; run scripts/test first", path.display()))
}

fn kernels(directory: &Path) -> Vec<PathBuf> {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut kernels: Vec<_> =
        paths.filter(|path| path.extension() == Some("cl".as_ref())).collect();
    kernels.sort();
    assert!(!kernels.is_empty(), "{} has no kernels; run scripts/test", directory.display());
    kernels
}
