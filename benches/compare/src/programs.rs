//! The programs that run under `LD_PRELOAD`. Their scripts and inputs are in `preloaded/`.

use workloads::Threads;

use crate::kind::Kind;

pub struct Program {
    pub name: &'static str,
    /// What it does, and what counts as one operation.
    pub about: &'static str,
    pub kind: Kind,
    pub threads: Threads,
    /// Only spaces separate its arguments. `{threads}` stands for the number of threads, and
    /// `{count}` for each one's operations. The program must not start another process.
    pub command: &'static str,
    /// Operations for each busy CPU at scale 1.
    pub count: usize,
    /// A script in `preloaded/` that makes it ready, in the programs' folder.
    pub setup: Option<&'static str>,
    /// A library that sends the calls of an allocator inside the program to `malloc`.
    pub adapter: Option<&'static str>,
    /// It is a redis server on `{socket}`. It gets the requests in this file once for each operation,
    /// and its replies count as its output.
    pub requests: Option<&'static str>,
}

const fn program(
    name: &'static str,
    about: &'static str,
    command: &'static str,
    count: usize,
) -> Program {
    Program {
        name,
        about,
        kind: Kind::Preloaded,
        threads: Threads::Fixed(&[1]),
        command,
        count,
        setup: None,
        adapter: None,
        requests: None,
    }
}

impl Program {
    const fn on(self, threads: Threads) -> Self {
        Self { threads, ..self }
    }

    const fn among_loops(self) -> Self {
        Self { kind: Kind::Loop, ..self }
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        PROGRAMS.iter().find(|program| program.name == name)
    }

    pub fn takes_threads(&self) -> bool {
        self.command.contains("{threads}")
    }
}

pub const PROGRAMS: &[Program] = &[
    program(
        "python",
        "python3 converts JSON to a pickle and to XML; per pass",
        "python3 orders.py {count}",
        3,
    ),
    program(
        "perl",
        "perl builds a tree from a log, in an interpreter for each thread; per pass",
        "perl log.pl {threads} {count}",
        3,
    )
    .on(Threads::Fixed(&[1, 2])),
    program("ruby", "ruby parses JSON and writes letters; per pass", "ruby orders.rb {count}", 2),
    program("lua", "lua parses a log into tables; per pass", "lua5.4 log.lua {count}", 3),
    program(
        "gawk",
        "gawk collects a log in arrays of arrays; per pass",
        "gawk -v passes={count} -f log.awk",
        2,
    ),
    program(
        "jq",
        "jq parses, groups and sorts; per pass",
        "jq -c --argjson passes {count} -f orders.jq orders.json",
        1,
    ),
    program(
        "sqlite",
        "sqlite3 loads JSON, indexes it and joins it, in memory; per copy of the data",
        "sqlite3 -bail -cmd .param\tset\t@passes\t{count} :memory: .read\torders.sql",
        5,
    ),
    Program {
        setup: Some("duckdb.sh"),
        adapter: Some("duckdb.so"),
        ..program(
            "duckdb",
            "duckdb loads JSON, indexes it and joins it, in memory; per copy of the data",
            "duckdb/bin/duckdb -bail -init /dev/null -cmd SET\tthreads={threads} \
             -cmd SET\tVARIABLE\tpasses={count}*{threads} -f orders.duckdb",
            8,
        )
        .on(Threads::PerCpu)
    },
    Program {
        setup: Some("redis.sh"),
        requests: Some("redis.requests"),
        ..program(
            "redis",
            "redis fills, reads and drops strings, hashes, lists and sorted sets; per pass",
            "redis-server redis.conf --unixsocket {socket}",
            3,
        )
    },
    program(
        "git-log",
        "git prints a history with its patches; per commit",
        "git -C history.git log --patch --stat -n {count}",
        600,
    ),
    program(
        "git-pack",
        "git resolves and verifies a pack's deltas; per run",
        "git -C history.git index-pack --verify-stat --threads={threads} ../history.pack",
        1,
    )
    .on(Threads::PerCpu),
    program(
        "g++",
        "GCC compiles C++ that uses the standard containers; per run",
        "./cc1plus -quiet -fpreprocessed -O1 -frandom-seed=1 unit.ii -o -",
        1,
    ),
    program(
        "c-malloc",
        "malloc and free of one block; per block",
        "./loops malloc {threads} {count}",
        30_000_000,
    )
    .on(Threads::Fixed(&[1, 2]))
    .among_loops(),
    program(
        "c-batches",
        "malloc 500 blocks, then free them; per block",
        "./loops malloc-batches {threads} {count}",
        40_000_000,
    )
    .among_loops(),
    program(
        "c-realloc",
        "the malloc+realloc loop in C; per iteration",
        "./loops realloc {threads} {count}",
        10_000_000,
    )
    .among_loops(),
    program(
        "c++-new",
        "new and sized delete of one block; per block",
        "./loops new {threads} {count}",
        30_000_000,
    )
    .among_loops(),
    program(
        "c++-batches",
        "new 500 blocks, then delete them; per block",
        "./loops new-batches {threads} {count}",
        25_000_000,
    )
    .on(Threads::PerCpu)
    .among_loops(),
];
