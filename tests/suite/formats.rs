//! What a release has stored stays readable, and keys stay what they were.

mod second_release;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use clstash::testing::cli::warm;
use clstash::testing::finish::Origin;
use clstash::testing::object::entry::{Entry, State};
use clstash::testing::object::{Kind, ObjectId, entry};
use clstash::testing::recipe::identity::Identity;
use clstash::testing::recipe::includes::EmbeddedHeader;
use clstash::testing::recipe::{Code, Options, Recipe, Step};
use sha2::{Digest, Sha256};

use crate::common::{Run, Sandbox, assert_has, files_below, fixture};

#[derive(serde::Deserialize)]
struct Golden {
    identity: BTreeMap<String, String>,
    keys: BTreeMap<String, String>,
}

fn golden() -> Golden {
    toml::from_str(&fs::read_to_string(fixture("golden-keys.toml")).unwrap()).unwrap()
}

fn resolved(code: Code, step: Step, options: Options) -> Recipe {
    let mut recipe = Recipe::new(code, step, options);
    recipe.resolve(&Default::default()).unwrap();
    recipe
}

#[test]
fn keys_are_the_golden_ones() {
    Sandbox::new().process(|| {
        std::env::set_current_dir(fixture("")).unwrap();
        let mut recipes = BTreeMap::new();
        for program in warm::programs_in(".".as_ref(), &Options::default()).unwrap() {
            let Origin::Files { paths, options, .. } = program.origin else { panic!() };
            let text = paths.iter().flat_map(|path| fs::read(path).unwrap()).collect();
            recipes.insert(program.name, resolved(Code::Source(text), Step::Build, options));
        }
        let il =
            Code::Il { module: b"module".into(), constants: [(3, vec![1, 0, 0, 0].into())].into() };
        let header = EmbeddedHeader { name: b"v.h".into(), text: b"#define V 1".into() };
        let object = resolved(
            Code::Source(b"#include \"v.h\"".into()),
            Step::Compile(vec![header]),
            Options::default(),
        );
        let link = resolved(
            Code::Link(vec![object.clone()]),
            Step::Build,
            Options::new("-create-library"),
        );
        let others = [
            ("il", resolved(il, Step::Build, Options::default())),
            ("object", object),
            ("library", link),
        ];
        recipes.extend(others.map(|(name, recipe)| (name.to_owned(), recipe)));

        let Golden { identity: facts, keys } = golden();
        let identity = Identity { facts, ..Identity::default() };
        let key = |(name, recipe): (String, Recipe)| (name, identity.key(recipe.key()).to_string());
        assert_eq!(recipes.into_iter().map(key).collect::<BTreeMap<_, _>>(), keys);
    });
}

#[test]
fn a_key_can_be_worked_out_from_the_manual() {
    let hash = |domain: &str, fields: &[(&str, &[u8])]| {
        let fields = [&[("clstash", domain.as_bytes())], fields].concat();
        let parts = fields.iter().flat_map(|(tag, value)| [tag.as_bytes(), value]);
        let bytes: Vec<_> =
            parts.flat_map(|part| [&(part.len() as u64).to_le_bytes(), part].concat()).collect();
        Sha256::digest(bytes).to_vec()
    };
    let Golden { identity, keys } = golden();
    let facts: Vec<_> =
        identity.iter().map(|(name, value)| (name.as_str(), value.as_bytes())).collect();
    let source = fs::read(fixture("kernels/gemm.cl")).unwrap();
    let no_headers = clstash::testing::recipe::includes::Headers::default().fingerprint().0;
    let options = ["-cl-mad-enable", "-DTILE=8", "-DWORK=4"].map(|it| ("option", it.as_bytes()));
    let recipe = hash(
        "recipe 1",
        &[&[("source", &source[..])][..], &options, &[("headers", &no_headers)]].concat(),
    );
    let key = hash("entry 1", &[("recipe", &recipe), ("identity", &hash("identity 1", &facts))]);
    assert_eq!(hex::encode(key), keys["gemm.cl TILE=8 WORK=4"]);
}

/// Makes a copy of the fixture `name` the sandbox's cache.
fn lay_cache(sandbox: &Sandbox, name: &str) {
    let stored = fixture(name);
    for file in files_below(&stored) {
        let copy = sandbox.path("cache").join(file.strip_prefix(&stored).unwrap());
        sandbox.write(copy, fs::read(&file).unwrap());
    }
    // The umask is the user's to choose, and a cache that others can write is refused.
    sandbox.command("chmod").args(["-R", "go-w", "cache"]).ok();
}

/// Checks that the sandbox's cache holds all that `stored/README.md` says was put into it.
fn assert_whole(sandbox: &Sandbox) {
    let cache = sandbox.cache();
    let store = cache.tiers().local().unwrap();
    let mut programs = BTreeSet::new();
    for object in store.list_all().unwrap() {
        let bytes = store.get(object.id).unwrap().unwrap();
        entry::verify(object.id, &bytes).unwrap();
        if object.id.kind == Kind::Entry {
            let entry = Entry::open(object.id.key, bytes).unwrap();
            let (meta, kernels) =
                (entry.meta(), entry.answers().unwrap().kernels.into_keys().collect::<Vec<_>>());
            assert!(meta.state == State::Finished && entry.binary().starts_with(b"poclbin"));
            let recipe = store.get(ObjectId::recipe(meta.description.recipe)).unwrap().unwrap();
            assert_eq!(
                Recipe::open(meta.description.recipe, &recipe).unwrap().launches,
                meta.launches
            );
            let (headers, launches) = (meta.description.headers.len(), meta.launches.len());
            programs.insert(format!(
                "{} {kernels:?} {headers} {launches} {}",
                meta.description.name,
                !entry.log().is_empty()
            ));
        }
    }
    assert_eq!(
        programs,
        [r#"edges.cl ["sobel"] 1 1 false"#, r#"warns.cl ["halve"] 0 0 true"#]
            .map(String::from)
            .into()
    );

    // The recipes build here, whatever device the entries were for.
    sandbox.clstash(["cache", "warm", "--recorded"]).ok();
    let mut check = sandbox.clstash(["cache", "warm", "--check", "--json"]);
    assert_eq!(check.arg(fixture("stored/clstash.toml")).ok().counts(), [2, 0, 0, 0]);
}

#[test]
fn the_stored_caches_open_whole() {
    for sandbox in Sandbox::each_store() {
        lay_cache(&sandbox, &format!("stored/v1/{}", sandbox.store()));
        let stats = sandbox.clstash(["cache", "stats", "--json"]).ok().json();
        assert_eq!((&stats["hits"], &stats["misses"]), (&2.into(), &2.into()), "{stats}");
        assert_eq!(sandbox.cache().tiers().root().unwrap().pins().unwrap().len(), 4);
        assert_whole(&sandbox);
    }
}

#[test]
fn the_stored_bundle_opens_whole_and_its_signatures_hold() {
    for sandbox in Sandbox::each_store() {
        let mut import = sandbox.clstash(["cache", "import"]);
        import
            .arg(fixture("stored/v1/bundle.tar.zst"))
            .env("CLSTASH_TRUSTED_KEYS", fixture("stored/v1/signer.pub"));
        assert_has(&import.ok().stdout, "2 entries");
        assert_whole(&sandbox);
    }
}
