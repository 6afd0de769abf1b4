//! Which test runner a command starts, and which of the shims' files drive it.

use crate::launch::{Language, Launch};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Runner {
    Pytest,
    Unittest,
    Vitest,
    Jest,
    Mocha,
    NodeTest,
}

impl Runner {
    pub(super) fn of(launch: &Launch) -> Option<Self> {
        if launch.language == Language::Python {
            return match launch.name().as_str() {
                "pytest" => Some(Self::Pytest),
                "unittest" => Some(Self::Unittest),
                _ => None,
            };
        }
        if launch.runs_node_tests() {
            return Some(Self::NodeTest);
        }
        let script = launch.script()?.canonicalize().ok()?;
        let entries = [
            ("vitest/vitest.mjs", Self::Vitest),
            ("jest/bin/jest.js", Self::Jest),
            ("jest-cli/bin/jest.js", Self::Jest),
            ("mocha/bin/mocha.js", Self::Mocha),
            ("mocha/bin/mocha", Self::Mocha),
            ("mocha/bin/_mocha", Self::Mocha),
        ];
        entries.into_iter().find(|(entry, _)| script.ends_with(entry)).map(|(_, runner)| runner)
    }

    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Pytest => "pytest",
            Self::Unittest => "unittest",
            Self::Vitest => "vitest",
            Self::Jest => "jest",
            Self::Mocha => "mocha",
            Self::NodeTest => "node --test",
        }
    }

    /// The script that runs in the runner's place, and is given its command line.
    pub(super) fn driver(self) -> &'static str {
        match self {
            Self::Pytest | Self::Unittest => "python/run_suite.py",
            Self::Vitest => "node/suite/vitest-worker.cjs",
            Self::Jest => "node/suite/jest.cjs",
            Self::Mocha => "node/suite/mocha.cjs",
            Self::NodeTest => "node/suite/node-test.cjs",
        }
    }

    /// The script that lists the files, for a runner that gives each file a process.
    pub(super) fn lister(self) -> Option<&'static str> {
        match self {
            Self::Vitest => Some("node/suite/vitest-server.cjs"),
            Self::NodeTest => Some("node/suite/node-test-files.cjs"),
            _ => None,
        }
    }

    /// The folders of the runner's own code, where it sets timers for itself.
    pub(super) fn folders(self) -> &'static [&'static str] {
        match self {
            Self::Vitest => &["/node_modules/vitest/", "/node_modules/@vitest/"],
            Self::Jest => &["/node_modules/jest-", "/node_modules/@jest/"],
            Self::Mocha => &["/node_modules/mocha/"],
            _ => &[],
        }
    }
}
