use futures_util::{FutureExt, future::BoxFuture};

use super::*;

fn people<const N: usize>() -> [Person; N] {
    std::array::from_fn(|number| Person::Known(format!("person-{number}").parse().unwrap()))
}

fn take_all(budget: &Budget, person: Person) -> Vec<Reservation> {
    std::iter::from_fn(|| budget.try_reserve(person, 1)).collect()
}

/// A call of `reserve` that has had to wait.
fn waiter(budget: &Budget, person: Person, amount: usize) -> BoxFuture<'_, Reservation> {
    let mut waiter = budget.reserve(person, amount).boxed();
    assert!((&mut waiter).now_or_never().is_none(), "it did not have to wait");
    waiter
}

#[test]
fn one_person_gets_the_whole_limit_and_another_still_finds_room() {
    let [first, second] = people();
    for limit in 1..200 {
        let budget = Budget::new(limit);
        let held = take_all(&budget, first);
        assert_eq!(held.len(), limit);
        assert!(take_all(&budget, second).len() >= (limit / 8).max(1), "{limit}");
    }
}

#[test]
fn people_who_all_want_more_end_up_with_equal_shares() {
    let (budget, people) = (Budget::new(700), people::<3>());
    let mut held = people.map(|person| take_all(&budget, person));
    assert_eq!(held.each_ref().map(Vec::len), [700, 87, 11]);
    for turn in (0..3).cycle().take(3000) {
        held[turn].pop();
        held[turn].extend(take_all(&budget, people[turn]));
    }
    assert!(held.iter().all(|held| (250..260).contains(&held.len())));
}

#[test]
fn what_comes_back_goes_to_the_one_who_holds_least() {
    let (budget, [first, second, third]) = (Budget::new(4), people());
    let (mut held, _last) = (take_all(&budget, first), take_all(&budget, second));
    let mut earlier = waiter(&budget, first, 1);
    assert!(budget.is_wanted_from(first) && !budget.is_wanted_from(second));
    let later = waiter(&budget, third, 1);
    held.pop();
    assert!((&mut earlier).now_or_never().is_none());
    assert!(later.now_or_never().is_some());
}

#[test]
fn small_claims_do_not_overtake_a_large_one_unless_it_gives_up() {
    let (budget, [first, second]) = (Budget::new(70), people());
    let _held = budget.try_reserve(first, 50).unwrap();
    let large = waiter(&budget, second, 40);
    let small = waiter(&budget, first, 1);
    drop(large);
    assert!(small.now_or_never().is_some());
}

#[test]
fn large_claims_leave_room_for_the_same_persons_small_ones() {
    let (budget, [person]) = (Budget::new(70), people());
    let large: Vec<_> =
        std::iter::from_fn(|| budget.try_reserve_leaving_room(person, 10)).collect();
    assert_eq!((large.len(), budget.room(person)), (6, 10));
}

#[test]
fn in_any_order_of_events_nothing_is_overdrawn_lost_or_left_waiting() {
    const LIMIT: usize = 50;
    for seed in 0..200 {
        let (budget, people) = (Budget::new(LIMIT), people::<4>());
        let mut random = fastrand::Rng::with_seed(seed);
        let (mut held, mut waiting) = (Vec::<Reservation>::new(), Vec::new());
        for _ in 0..300 {
            let (person, amount) = (people[random.usize(..4)], random.usize(1..=LIMIT / 3));
            match random.u8(..6) {
                0 | 1 => waiting.push(budget.reserve(person, amount).boxed()),
                2 => held.extend(budget.try_reserve(person, amount)),
                3 if !held.is_empty() => held[0].shrink_to(amount),
                _ if !held.is_empty() => drop(held.swap_remove(random.usize(..held.len()))),
                _ => {}
            }
            // This may cancel a waiter that has been granted, but has not seen that yet.
            if !waiting.is_empty() && random.u8(..8) == 0 {
                drop(waiting.swap_remove(random.usize(..waiting.len())));
            }
            waiting.retain_mut(|waiter| waiter.now_or_never().map(|got| held.push(got)).is_none());

            for person in people {
                let own = held.iter().filter(|reservation| reservation.person() == person);
                assert_eq!(own.map(Reservation::amount).sum::<usize>(), budget.held(person));
                assert!(budget.held(person) <= LIMIT, "seed {seed}");
            }
            assert!(held.iter().map(Reservation::amount).sum::<usize>() <= Budget::total(LIMIT));
            assert!(waiting.is_empty() || !held.is_empty(), "seed {seed}");
        }
        drop((held, waiting));
        assert_eq!(take_all(&budget, people[0]).len(), LIMIT, "seed {seed}");
    }
}
