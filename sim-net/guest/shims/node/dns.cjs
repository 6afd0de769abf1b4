// Host names, looked up in the simulation.
'use strict';

const host = require('./host.cjs');
const { Handle, completion } = require('./handle.cjs');
const { binding, define, errno } = require('./internals.cjs');

/** @param {string} address */
function familyOf(address) {
  return address.includes(':') ? 6 : 4;
}

/**
 * @param {string} name
 * @param {number} family 4, 6, or 0 for both.
 * @param {(error: string | undefined, addresses: string[]) => void} callback
 */
function resolve(name, family, callback) {
  const id = host.freshId();
  const lookup = new Handle('GETADDRINFOREQWRAP');
  lookup.attach(id, (event) => {
    lookup.close();
    if (event.event === 'failed') callback(event.error, []);
    if (event.event !== 'resolved') return;
    const addresses = event.addresses.filter((address) => family === 0 || familyOf(address) === family);
    callback(addresses.length > 0 ? undefined : 'ENODATA', addresses);
  });
  host.notify({ op: 'resolve', id, host: name });
  return 0;
}

/**
 * Beneath `dns.lookup`, and so beneath every connection to a name.
 * @param {object} request
 * @param {string} name
 * @param {number} family
 * @param {number} _hints
 * @param {number} order
 */
function getAddressInformation(request, name, family, _hints, order) {
  const { DNS_ORDER_IPV4_FIRST, DNS_ORDER_IPV6_FIRST } = binding('cares_wrap');
  const direction = Number(order === DNS_ORDER_IPV4_FIRST) - Number(order === DNS_ORDER_IPV6_FIRST);
  const complete = completion(request);
  return resolve(name, family, (error, addresses) => {
    addresses.sort((first, second) => direction * (familyOf(first) - familyOf(second)));
    if (error === undefined) complete(0, addresses);
    else complete(errno(error === 'ENOTFOUND' || error === 'ENODATA' ? 'EAI_NONAME' : 'EAI_AGAIN'), null);
  });
}

/**
 * Beneath `dns.resolve4` and `dns.resolve6`.
 * @param {number} family
 * @returns {(request: object, name: string) => number}
 */
function addressQuery(family) {
  return (request, name) => {
    const complete = completion(request);
    return resolve(name, family, (error, addresses) => complete(error ?? 0, addresses, addresses.map(() => 0)));
  };
}

function install() {
  const cares = binding('cares_wrap');
  const { prototype } = cares.ChannelWrap;
  const refuseReverse = () => host.unsupported('a reverse DNS look-up');
  for (const name of Object.getOwnPropertyNames(prototype).filter((key) => key.startsWith('query'))) {
    define(prototype, name, () => host.unsupported(`a DNS query for ${name.slice('query'.length).toUpperCase()} records`));
  }
  Object.assign(prototype, { queryA: addressQuery(4), queryAaaa: addressQuery(6), getHostByAddr: refuseReverse });
  Object.assign(cares, { getaddrinfo: getAddressInformation, getnameinfo: refuseReverse });
}

module.exports = { install };
