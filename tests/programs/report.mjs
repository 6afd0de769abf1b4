// Drives the HTML reports that tests/report.rs has written.
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

const [packages, executablePath, folder, hostile] = process.argv.slice(2);
const { chromium } = createRequire(`${packages}/`)('playwright-core');
const args = ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND'];
const browser = await chromium.launch({ executablePath, args, timeout: 0 });

async function open(name, colorScheme = 'light') {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 }, colorScheme });
  page.setDefaultTimeout(300_000);
  page.on('pageerror', (error) => assert.fail(error));
  page.on('request', (request) => assert.match(request.url(), /^file:/));
  await page.goto(pathToFileURL(`${folder}/${name}.html`).href);
  return page;
}

const labels = (page) => page.locator('.run').first().locator('.label').allTextContents();
const background = (page) => page.evaluate('getComputedStyle(document.body).backgroundColor');

try {
  const race = await open('race');
  await race.getByRole('button', { name: 'get-stream-unrelated' }).click();
  assert.match(await race.textContent('h2'), /^WARNING get-stream-unrelated/);
  await race.getByRole('button', { name: 'call-completes' }).click();
  assert.match(await race.textContent('#story'), /sampling\/createMessage.*never sent/);
  assert.deepEqual(await race.locator('h3').allTextContents(), ['Failing run', 'Nearest passing run']);

  await race.locator('.row', { hasText: 'tools/call sampling' }).first().click();
  assert.match(await race.textContent('#inspector'), /content-type: application\/json.*"method": "tools\/call"/s);
  await race.keyboard.press('Escape');
  assert.ok(await race.isHidden('#inspector'));

  await race.selectOption('[name=stream]', 'GET stream');
  const onStream = await labels(race);
  assert.ok(onStream.some((label) => label.includes('GET /mcp')));
  assert.ok(!onStream.some((label) => label.includes('tools/call')));
  await race.selectOption('[name=stream]', '');
  await race.selectOption('[name=node]', 'client');
  assert.ok(!(await labels(race)).some((label) => label.includes('dropped')));
  assert.notEqual(await background(await open('race', 'dark')), await background(race));

  const attacked = await open('hostile');
  await attacked.locator('.row.message').click();
  assert.equal(await attacked.locator('img, b').count(), 0);
  assert.equal(await attacked.textContent('h1'), hostile);
  assert.equal(await attacked.textContent('#inspector pre:last-child'), hostile);
  assert.notEqual(await attacked.title(), 'taken');

  const long = await open('long');
  await long.focus('.viewport');
  await long.keyboard.press('End');
  await long.keyboard.press('ArrowUp');
  assert.equal(await long.textContent('#inspector h4'), 'm 99998');
  assert.ok((await long.locator('.row').count()) < 100);
} finally {
  await browser.close();
}
