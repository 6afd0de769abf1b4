// Drives the HTML reports that tests/report.rs has written.
/* global document, getComputedStyle, innerHeight, innerWidth, requestAnimationFrame */
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { pathToFileURL } from 'node:url';

const [packages, executablePath, folder, hostile] = process.argv.slice(2);
const { chromium } = createRequire(`${packages}/`)('playwright-core');
const args = ['--disable-gpu', '--disable-quic', '--host-resolver-rules=MAP * ~NOTFOUND'];
const browser = await chromium.launch({ executablePath, args, timeout: 0 });
const page = await browser.newPage({ permissions: ['clipboard-read', 'clipboard-write'] });
page.setDefaultTimeout(300_000);
page.on('pageerror', (error) => assert.fail(error));
page.on('request', (request) => assert.match(request.url(), /^file:/));

async function open(name, { width = 1400, height = 900, colorScheme = 'light' } = {}) {
  await page.setViewportSize({ width, height });
  await page.emulateMedia({ colorScheme });
  await page.goto(pathToFileURL(`${folder}/${name}.html`).href);
  await painted();
}

const painted = () => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
const [failing, passing] = [0, 1].map((index) => page.locator('.run').nth(index));
const labels = () => failing.locator('.label').allTextContents();
const press = (name) => page.getByRole('button', { name }).click();
/** Only the text that is rendered, so not what is folded away. */
const shown = (selector) => page.innerText(selector);
const fact = (section, name) =>
  page.locator('.overview', { has: page.getByText(section, { exact: true }) }).locator(`[data-fact="${name}"]`).allInnerTexts();

/** In the page: each text whose contrast with its background is below 4.5:1, by WCAG's formula. */
function faintTexts() {
  const luminance = (color) => {
    const linear = color.match(/[\d.]+/g).map((it) => (it <= 10 ? it / 3294 : ((it / 255 + 0.055) / 1.055) ** 2.4));
    return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2];
  };
  const background = (node) => {
    const color = getComputedStyle(node).backgroundColor;
    return color === 'rgba(0, 0, 0, 0)' ? background(node.parentElement) : color;
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === child.TEXT_NODE && child.data.trim());
  const isFaint = (node) => {
    const both = [getComputedStyle(node).color, background(node)].map((color) => luminance(color) + 0.05);
    return Math.max(...both) / Math.min(...both) < 4.5;
  };
  return [...document.querySelectorAll('header *, main *')].filter(hasText).filter(isFaint).map((node) => node.textContent);
}

/** In the page: what is cut off, overlaps, or is not where it belongs. */
function layoutFaults() {
  const faults = [];
  const box = (node) => node.getBoundingClientRect();
  if (document.documentElement.scrollWidth > innerWidth) faults.push('the page scrolls sideways');
  for (const run of document.querySelectorAll('.run')) {
    const all = (selector) => [...run.querySelectorAll(selector)];
    run.querySelector('.viewport').scrollLeft = 200;
    const lanes = all('line.lane').map((line) => box(line).x);
    all('.lanes span').forEach((name, index) => {
      if (Math.abs(box(name).x + box(name).width / 2 - lanes[index]) > 2) faults.push(`${name.textContent} is off its lane`);
    });
    for (const label of all('.label')) {
      if (box(label).width < 200 || box(label).right > box(run).right) faults.push(`no room for ${label.textContent}`);
    }
    for (const label of all('.departure .label, .finding .label')) {
      const isCut = label.scrollWidth > label.clientWidth || label.scrollHeight > label.clientHeight;
      if (isCut) faults.push(`${label.textContent} is cut`);
    }
    all('.row').forEach((row, index, rows) => {
      if (index > 0 && box(row).top < box(rows[index - 1]).bottom - 1) faults.push(`${row.title} overlaps`);
    });
  }
  const [selected, inspector] = ['[aria-selected=true]', '#inspector'].map((it) => document.querySelector(it));
  if (selected) {
    const { x, y, width, height } = box(selected);
    if (!selected.contains(document.elementFromPoint(x + width / 2, y + height / 2))) faults.push('the selected row is hidden');
    if (box(inspector).top > innerHeight - 100) faults.push('the inspector is out of view');
  }
  return faults;
}

async function aFindingIsExplained() {
  await open('race');
  assert.match(await shown('#verdict'), /^FAILED Found 1 error, 1 warning\. Tested: 20 seeds \(\d+ failed\)/);
  await press('get-stream-unrelated');
  assert.match(await shown('h2'), /^WARNING get-stream-unrelated/);
  await press('call-completes');
  assert.match(await shown('#story'), /at fault\s+server.*sampling\/createMessage.*never sent/s);
  assert.deepEqual(await page.locator('h3').allTextContents(), ['Failing run', 'Nearest passing run']);
  assert.match(await shown('#key'), /delay or fault.*where the runs differ.*finding.*GET stream/s);
}

async function theVerdictIsAlwaysInView() {
  await open('expected');
  assert.match(await shown('#verdict'), /^PASSED Found 1 expected bug/);
  await open('missing');
  assert.match(await shown('#verdict'), /^FAILED.*The expected bug no-crash did not show/s);
  assert.match(await shown('h2'), /^EXPECTED call-completes/);
  await open('suite');
  assert.match(await shown('#verdict'), /^FAILED.*a saved case no longer applies/s);
  assert.deepEqual(await fact('Tested', 'steady tests'), ['test_add']);
  assert.deepEqual(await fact('Not tested', 'tests not simulated'), ['test_udp: it uses UDP']);
}

async function aPassSaysWhatWasTested() {
  await open('passing', { width: 390 });
  assert.match(await shown('#verdict'), /^PASSED.*Tested: \d+ of \d+ tools, 2 seeds/);
  assert.match((await fact('Tested', 'tools')).join(), /echo/);
  assert.match((await fact('Tested', 'workloads')).join(), /main \(\d runs?\)/);
  assert.deepEqual(await fact('Tested', 'revision'), ['2025-11-25']);
  const [rules] = await fact('Tested', 'rules');
  assert.match(rules, /call-completes \(2 runs\)/);
  assert.doesNotMatch(rules, /response-once/);
  assert.deepEqual(await fact('Not tested', 'rules silenced'), ['response-once']);
  assert.match((await fact('Not tested', 'tools skipped')).join(), /not marked read-only/);
  assert.match((await fact('Not tested', 'workloads not reached')).join(), /cancels/);
  assert.match((await fact('Not tested', 'tools that only failed')).join(), /test_error_handling/);
  assert.ok((await fact('This sweep', 'notes')).includes(hostile));
  assert.ok(await page.isHidden('#filters'));
  assert.deepEqual(await page.evaluate(layoutFaults), []);
}

async function theInspectorNamesItsRun() {
  await open('race');
  for (const [run, name] of [[failing, 'Failing run'], [passing, 'Nearest passing run']]) {
    await run.locator('.row', { hasText: 'tools/call sampling' }).first().click();
    assert.equal(await shown('#inspector [data-fact=run]'), name);
    assert.match(await shown('#inspector'), /content-type: application\/json.*"method": "tools\/call"/s);
    assert.equal(await page.locator('[aria-selected=true]').count(), 1);
  }
  await page.keyboard.press('Escape');
  assert.ok(await page.isHidden('#inspector'));
}

async function filtersKeepTheCauseAndTheFinding() {
  await open('race', { height: 1600 });
  const unfiltered = await labels();
  const causeAndFinding = () => failing.locator('.departure, .finding').count();
  await page.selectOption('[name=node]', 'client');
  assert.ok(!(await labels()).some((label) => label.includes('dropped')));
  await press('Clear');
  await page.selectOption('[name=stream]', 'GET stream');
  const onStream = (await failing.locator('.message').allTextContents()).join();
  assert.ok(onStream.includes('GET /mcp') && !onStream.includes('tools/call'));
  assert.equal(await causeAndFinding(), 2);
  assert.ok(await failing.getByText('No rows').isHidden());
  // The first request is `initialize`, which is never on that stream.
  await page.selectOption('[name=request]', { index: 1 });
  assert.ok(await failing.getByText('No rows').isVisible());
  assert.equal(await causeAndFinding(), 2);
  await press('Clear');
  assert.deepEqual(await labels(), unfiltered);
}

async function theReplayCommandIsCopiedByKeyboard() {
  await open('race');
  await page.getByRole('button', { name: 'What was tested' }).focus();
  await page.keyboard.press('Tab');
  const command = await shown(':focus');
  assert.match(command, /^SIM_SEED=\d+ sim-mcp run race.toml$/);
  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  await page.getByText('Copied').waitFor();
  assert.equal(await page.evaluate('navigator.clipboard.readText()'), command);

  await page.evaluate('delete Navigator.prototype.clipboard');
  await press('Copy');
  assert.equal(await page.evaluate('String(getSelection())'), command);
}

async function everyWidthIsUsable() {
  for (const [width, height] of [[1400, 900], [1100, 700], [960, 700], [390, 800]]) {
    await open('race', { width, height });
    assert.deepEqual(await page.evaluate(layoutFaults), [], `at ${width} px`);
    await failing.locator('.departure').click();
    // Every row from the cause to the finding, with the inspector open.
    for (let steps = 0; (await failing.locator('.finding[aria-selected=true]').count()) === 0; steps++) {
      assert.ok(steps < 20, 'the arrow keys do not reach the finding');
      await page.keyboard.press('ArrowDown');
      assert.deepEqual(await page.evaluate(layoutFaults), [], `at ${width} px, ${steps} rows after the cause`);
    }
  }
}

async function allTextHasContrast() {
  const backgrounds = new Set();
  for (const colorScheme of ['light', 'dark']) {
    for (const name of ['expected', 'race']) {
      await open(name, { colorScheme, height: 1600 });
      await failing.locator('.finding').click();
      assert.deepEqual(await page.evaluate(faintTexts), []);
    }
    // This run has too few streams to use every colour on a marked row.
    for (let color = 0; color < 6; color++) {
      await page.locator('#key .marked').evaluate((node, index) => (node.style.color = `var(--stream-${index})`), color);
      assert.deepEqual(await page.evaluate(faintTexts), [], `${colorScheme} colour ${color}`);
    }
    backgrounds.add(await page.evaluate('getComputedStyle(document.body).backgroundColor'));
  }
  assert.equal(backgrounds.size, 2);
}

async function aLiveRunAndAMergeSayWhatTheyLack() {
  await open('live');
  assert.match(await shown('#verdict'), /^FAILED.*Live: a seed replays the faults/s);
  assert.match(await shown('#story'), /reproduced 3 of 3/);
  assert.ok(await failing.locator('.departure').isVisible());

  await open('merged');
  assert.match(await shown('#verdict'), /^FAILED.*20 seeds/);
  assert.match(await shown('#story'), /cause.*SIM_SEED=.*no trace of the run/s);
  assert.equal(await page.locator('.run').count(), 0);
  await press('What was tested');
  assert.match((await fact('Tested', 'rules')).join(), /call-completes \(20 runs\)/);
}

async function aProgramsTextStaysText() {
  await open('hostile');
  await page.locator('.row.message').click();
  assert.equal(await page.locator('img, b').count(), 0);
  assert.equal(await page.textContent('h1'), hostile);
  assert.equal(await page.textContent('#inspector pre:last-child'), hostile);
  assert.notEqual(await page.title(), 'taken');
}

async function aLongRunIsDrawnInPart() {
  await open('long');
  await page.focus('.viewport');
  await page.keyboard.press('End');
  await page.keyboard.press('ArrowUp');
  assert.equal(await page.textContent('#inspector h4'), 'm 99998');
  assert.ok((await page.locator('.row').count()) < 100);
}

try {
  await aFindingIsExplained();
  await theVerdictIsAlwaysInView();
  await aPassSaysWhatWasTested();
  await theInspectorNamesItsRun();
  await filtersKeepTheCauseAndTheFinding();
  await theReplayCommandIsCopiedByKeyboard();
  await everyWidthIsUsable();
  await allTextHasContrast();
  await aLiveRunAndAMergeSayWhatTheyLack();
  await aProgramsTextStaysText();
  await aLongRunIsDrawnInPart();
} finally {
  await browser.close();
}
