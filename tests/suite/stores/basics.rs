//! What a store does when nothing goes wrong.

use clstash::testing::object::{Kind, ObjectId};
use clstash::testing::store::StoreUsage;

use super::{MIB, assert_holds, bytes, disk_use, id, open, served, walk_pages};
use crate::common::{Sandbox, assert_has, files_below};

#[test]
fn reading_an_absent_cache_makes_nothing() {
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, MIB);
        assert_eq!(store.get(id(1)).unwrap(), None);
        assert_eq!(store.list_all().unwrap(), []);
        store.touch(&[id(1)]).unwrap();
        store.remove(&[id(1)]).unwrap();
        store.clear().unwrap();
        assert!(!sandbox.path("cache").exists(), "{}", sandbox.store());
    }
}

#[test]
fn objects_of_any_size_are_stored_replaced_and_listed_by_kind() {
    for sandbox in Sandbox::each_store() {
        let (store, recipe) = (open(&sandbox, 64 * MIB), ObjectId::recipe(id(0).key));
        store.put(recipe, b"recipe").unwrap();
        for size in [0, 8, 3_000_000, 9000] {
            store.put(id(0), &bytes(0, size)).unwrap();
            assert_holds(&*open(&sandbox, MIB), 0, size);
        }
        let listed = |kind| store.list(kind).unwrap().into_iter().map(|it| (it.id, it.size));
        assert!(listed(Kind::Entry).eq([(id(0), 9000)]) && listed(Kind::Recipe).eq([(recipe, 6)]));
    }
}

#[test]
fn pages_of_any_length_give_each_object_of_a_kind_once_and_in_order() {
    for sandbox in Sandbox::each_store() {
        let store = served(&sandbox, super::root(&sandbox));
        assert_eq!(store.usage().unwrap(), StoreUsage::default());
        assert_eq!(store.page(Kind::Entry, None, 5).unwrap(), []);

        let _held = store.hold().unwrap();
        let mut entries = Vec::from_iter((0..30).map(id));
        let recipe = ObjectId::recipe(id(0).key);
        for &id in entries.iter().chain([&recipe]) {
            store.put(id, &[7; 10]).unwrap();
        }
        entries.sort();
        for length in [1, 7, 30, 31] {
            assert_eq!(walk_pages(&*store, Kind::Entry, length), entries);
            assert_eq!(walk_pages(&*store, Kind::Recipe, length), [recipe]);
        }
        let objects = [(Kind::Entry, 30), (Kind::Recipe, 1)].into();
        assert_eq!(store.usage().unwrap(), StoreUsage { objects, bytes: 310 });

        // The last object of a page may be evicted before the next is asked for.
        store.remove(&entries[9..10]).unwrap();
        assert_eq!(store.page(Kind::Entry, Some(entries[9].key), 1).unwrap()[0].id, entries[10]);
    }
}

#[test]
fn an_object_larger_than_the_limit_is_refused_and_evicts_nothing() {
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, MIB);
        store.put(id(0), &bytes(0, 80)).unwrap();
        let error = store.put(id(1), &bytes(1, 2 << 20)).unwrap_err();
        assert_has(&error.to_string(), "2 MiB is past the limit of 1 MiB");
        assert_holds(&*store, 0, 80);
    }
}

#[test]
fn removal_gives_the_disk_back() {
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, 64 * MIB);
        let held = store.hold().unwrap();
        (0..40).for_each(|n| store.put(id(n), &bytes(n, 200_000)).unwrap());
        store.remove(&(2..40).map(id).collect::<Vec<_>>()).unwrap();
        assert!(disk_use(&sandbox) < MIB, "{}", disk_use(&sandbox));
        assert_eq!(store.list_all().unwrap().len(), 2);
        assert_holds(&*store, 1, 200_000);
        drop(held);
        store.clear().unwrap();
        assert!(disk_use(&sandbox) <= 4096);
    }
}

#[test]
fn readers_never_see_a_mixture_while_threads_replace_and_evict() {
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, MIB);
        let _held = store.hold().unwrap();
        let work = |thread: usize| {
            for round in 0..40 {
                let own = 1 + thread * 40 + round;
                store.put(id(0), &bytes(own, 40_000)).unwrap();
                store.put(id(own), &bytes(own, 10_000)).unwrap();
                let [shared, mine] = [0, own].map(|n| store.get(id(n)).unwrap());
                assert!(shared.is_none_or(|it| it == it[..8].repeat(5000)));
                assert!(mine.is_none_or(|it| it == bytes(own, 10_000)));
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|n| drop(scope.spawn(move || work(n)))));
    }
}

#[test]
fn a_store_goes_on_after_its_directory_is_deleted() {
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, MIB);
        store.put(id(0), &bytes(0, 80)).unwrap();
        std::fs::remove_dir_all(sandbox.path("cache")).unwrap();
        assert_eq!(store.get(id(0)).unwrap(), None);
        store.put(id(1), &bytes(1, 80)).unwrap();
        assert_holds(&*store, 1, 80);
    }
}

#[test]
fn leftovers_are_swept_and_other_peoples_files_stay() {
    for sandbox in Sandbox::each_store() {
        let store = open(&sandbox, MIB);
        store.put(id(0), b"").unwrap();
        let key = id(1).key;
        let left = [format!("{key}.lock"), format!("{key}.0123.part")]
            .map(|name| sandbox.write(format!("cache/v1/tmp/{name}"), "left"));
        let foreign = ["notes", "v1/tmp/a.part", "v1/entries/README", "v2/entries/x"]
            .map(|name| sandbox.write(format!("cache/{name}"), "mine"));
        store.put(id(2), b"").unwrap();
        assert!(left.iter().all(|file| !file.exists()));
        assert_eq!(store.list_all().unwrap().len(), 2);
        store.clear().unwrap();
        assert!(foreign.iter().all(|file| files_below(&sandbox.path("cache")).contains(file)));
    }
}
