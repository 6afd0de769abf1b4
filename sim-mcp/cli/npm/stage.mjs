// Lays out the two npm packages for `npm pack`: the launcher, and the binary of one platform.
import { cpSync, rmSync, writeFileSync } from 'node:fs';

const PLATFORMS = ['darwin-arm64', 'darwin-x64', 'linux-arm64', 'linux-x64'];

// `files` holds the binary, the licences and the README.
const [version, platform, files, out] = process.argv.slice(2);
const [os, cpu] = platform.split('-');
// npm takes a package from a workflow only if the package names that workflow's repository.
const { GITHUB_SERVER_URL: server, GITHUB_REPOSITORY: project } = process.env;
const repository = server && project ? { type: 'git', url: `git+${server}/${project}.git` } : undefined;

/**
 * @param {string} folder
 * @param {object} manifest
 */
function stage(folder, manifest) {
  cpSync(files, folder, { recursive: true });
  const whole = { ...manifest, version, license: 'MIT OR Apache-2.0', repository };
  writeFileSync(`${folder}/package.json`, `${JSON.stringify(whole, null, 2)}\n`);
}

stage(`${out}/binary`, {
  name: `sim-mcp-${platform}`,
  description: `The ${platform} binary of sim-mcp`,
  os: [os],
  cpu: [cpu],
  libc: os === 'linux' ? ['glibc'] : undefined,
  preferUnplugged: true,
});

stage(`${out}/launcher`, {
  name: 'sim-mcp',
  description: 'Find, shrink and replay races in MCP programs',
  bin: { 'sim-mcp': 'launcher.mjs' },
  engines: { node: '>=20' },
  // npm installs only the one whose `os` and `cpu` fit.
  optionalDependencies: Object.fromEntries(PLATFORMS.map((name) => [`sim-mcp-${name}`, version])),
});
rmSync(`${out}/launcher/sim-mcp`);
cpSync(new URL('launcher.mjs', import.meta.url), `${out}/launcher/launcher.mjs`);
