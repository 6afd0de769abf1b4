// TCP connections and listeners.
'use strict';

const host = require('./host.cjs');
const loop = require('./loop.cjs');
const tls = require('./tls.cjs');
const { completion } = require('./handle.cjs');
const { binding, errno } = require('./internals.cjs');
const { Stream } = require('./stream.cjs');

/**
 * @typedef {import('./host.cjs').Address} Address
 * @typedef {import('./host.cjs').HostEvent} HostEvent
 */

/**
 * @param {object} target
 * @param {Address | undefined} address
 */
function describe(target, address) {
  if (address === undefined) return errno('ENOTCONN');
  Object.assign(target, { address: address[0], family: address[0].includes(':') ? 'IPv6' : 'IPv4', port: address[1] });
  return 0;
}

class Tcp extends Stream {
  /** @type {((status: number, connection: Tcp) => void) | undefined} Set by Node on a listener. */
  onconnection;
  /** @type {Address | undefined} */
  #local;
  /** @type {Address | undefined} */
  #peer;
  /** @type {((status: number) => void) | undefined} */
  #finishConnect;
  /** @type {string | undefined} */
  #bindError;
  #isListening = false;

  constructor() {
    super('TCPWRAP');
  }

  /** @override */
  keepsAlive() {
    return this.#finishConnect !== undefined || (this.#isListening && this.hasRef()) || super.keepsAlive();
  }

  /**
   * As in libuv, an address in use is reported by `listen` or `connect`.
   * @param {string} address
   * @param {number} port
   */
  bind(address, port, flags = 0) {
    const id = host.freshId();
    const { UV_TCP_IPV6ONLY, UV_TCP_REUSEPORT } = binding('tcp_wrap').constants;
    const options = { reuse_address: true, reuse_port: !!(flags & UV_TCP_REUSEPORT), ipv6_only: !!(flags & UV_TCP_IPV6ONLY) };
    const { local, error } = host.call({ op: 'bind', id, host: address, port: port || 0, ...options });
    if (error === 'EADDRINUSE') this.#bindError = error;
    else if (error !== undefined) return errno(error);
    else this.attach(id, () => {});
    this.#local = local;
    return 0;
  }

  listen() {
    if (this.id === undefined && this.#bindError === undefined) this.bind('0.0.0.0', 0);
    const id = this.id ?? 0;
    const error = this.#bindError ?? host.call({ op: 'listen', id }).error;
    if (error !== undefined) return errno(error);
    this.#isListening = true;
    this.attach(id, (event) => this.#onListenerEvent(event));
    host.notify({ op: 'accept', id, as: host.freshId() });
    return 0;
  }

  /** @param {HostEvent} event */
  #onListenerEvent(event) {
    host.notify({ op: 'accept', id: this.id, as: host.freshId() });
    if (event.event !== 'accepted') return;
    this.inScope(() => {
      const connection = new Tcp();
      connection.#local = event.local;
      connection.#peer = event.peer;
      connection.attachStream(event.as);
      this.onconnection?.(0, connection);
    });
  }

  /**
   * @param {object} request
   * @param {string} address
   * @param {number} port
   */
  connect(request, address, port) {
    if (this.#bindError !== undefined) return errno(this.#bindError);
    const id = this.id ?? host.freshId();
    const complete = completion(request);
    this.#finishConnect = (status) => complete(status, this, request, status === 0, status === 0);
    this.attach(id, (event) => this.#onConnectEvent(event, id));
    host.notify({ op: 'connect', id, host: address, port });
    return 0;
  }

  /**
   * @param {HostEvent} event
   * @param {number} id
   */
  #onConnectEvent(event, id) {
    const finish = this.#finishConnect;
    this.#finishConnect = undefined;
    if (event.event === 'connected') {
      this.#local = event.local;
      this.#peer = event.peer;
      this.attachStream(id);
    }
    finish?.(event.event === 'failed' ? errno(event.error) : 0);
  }

  /**
   * @override
   * @param {() => void} [callback]
   */
  close(callback) {
    const finish = this.#finishConnect;
    this.#finishConnect = undefined;
    if (finish) loop.defer(() => finish(errno('ECANCELED')));
    super.close(callback);
  }

  /** @param {() => void} [callback] */
  reset(callback) {
    this.release('reset');
    this.close(callback);
    return 0;
  }

  /** @param {object} target */
  getsockname(target) {
    return this.#bindError === undefined ? describe(target, this.#local) : errno(this.#bindError);
  }

  /** @param {object} target */
  getpeername(target) {
    return describe(target, this.#peer);
  }

  open() {
    return host.unsupported('a socket inherited as a file descriptor');
  }
}

// The simulated network has no Nagle delay, no probes and no classes of traffic to configure.
const acceptOption = () => 0;
Object.assign(Tcp.prototype, {
  bind6: Tcp.prototype.bind,
  connect6: Tcp.prototype.connect,
  setNoDelay: acceptOption,
  setKeepAlive: acceptOption,
  setTypeOfService: acceptOption,
});

function install() {
  binding('tcp_wrap').TCP = Tcp;
  tls.install();
}

module.exports = { install };
