// Moves and zooms a picture within a frame, as a map is moved.
"use strict";

const LEAST_ZOOM = 0.02, MOST_ZOOM = 4, DRAG_PIXELS = 4;

class Viewport {
  constructor(frame) {
    Object.assign(this, { frame, x: 0, y: 0, zoom: 1, pointers: new Map(), dragged: 0 });
    frame.addEventListener("wheel", (event) => this.wheel(event), { passive: false });
    frame.addEventListener("pointerdown", (event) => {
      if (!this.pointers.size) this.dragged = 0;
      if (event.button < 2) this.pointers.set(event.pointerId, this.spotOf(event));
    });
    window.addEventListener("pointermove", (event) => this.drag(event));
    for (const end of ["pointerup", "pointercancel"]) {
      window.addEventListener(end, (event) => this.pointers.delete(event.pointerId));
    }
    // The end of a drag is no click on the op under it.
    frame.addEventListener("click", (event) => {
      if (this.dragged > DRAG_PIXELS) event.stopPropagation();
    }, true);
    // The browser scrolls to what gets the focus.
    frame.addEventListener("scroll", () => {
      this.pan(-frame.scrollLeft, -frame.scrollTop);
      frame.scrollTo(0, 0);
    });
  }

  show(picture) {
    this.picture = picture;
    picture.svg.setAttribute("width", picture.width);
    picture.svg.setAttribute("height", picture.height);
    this.frame.replaceChildren(picture.svg);
    this.pan(0, 0);
  }

  spotOf(event) {
    const { left, top } = this.frame.getBoundingClientRect();
    return { x: event.clientX - left, y: event.clientY - top };
  }

  middle() {
    return { x: this.frame.clientWidth / 2, y: this.frame.clientHeight / 2 };
  }

  pan(right, down) {
    this.x += right;
    this.y += down;
    this.picture.svg.style.transform = `translate(${this.x}px,${this.y}px) scale(${this.zoom})`;
  }

  /** What is at the spot stays there. */
  zoomBy(factor, spot = this.middle()) {
    const was = this.zoom;
    this.zoom = Math.min(MOST_ZOOM, Math.max(Math.min(LEAST_ZOOM, was), was * factor));
    const growth = this.zoom / was - 1;
    this.pan((this.x - spot.x) * growth, (this.y - spot.y) * growth);
  }

  /** With `least`, only the width is fitted, and no further than the text can be read. */
  fit(least) {
    const { width, height } = this.picture, { x, y } = this.middle();
    const across = (2 * x - 20) / width, down = (2 * y - 20) / height;
    this.zoom = Math.max(least ?? 0.001, Math.min(1, across, least ? 1 : down));
    this.x = Math.max(0, x - width * this.zoom / 2);
    this.y = least ? 0 : y - height * this.zoom / 2;
    this.pan(0, 0);
  }

  centreOn(element) {
    const { left, top, width, height } = element.getBoundingClientRect(), middle = this.middle();
    const spot = this.spotOf({ clientX: left + width / 2, clientY: top + height / 2 });
    this.pan(middle.x - spot.x, middle.y - spot.y);
  }

  wheel(event) {
    event.preventDefault();
    const [right, down] = [event.deltaX, event.deltaY].map((d) => d * (event.deltaMode ? 30 : 1));
    if (event.shiftKey) return this.pan(0, -(down || right));
    if (Math.abs(right) > Math.abs(down)) return this.pan(-right, 0);
    // A pinch on a touch pad comes as small turns of the wheel, with Ctrl.
    const turn = Math.max(-300, Math.min(300, event.ctrlKey && Math.abs(down) < 50 ? 5 * down : down));
    this.zoomBy(2 ** (-turn / 400), this.spotOf(event));
  }

  drag(event) {
    const was = this.pointers.get(event.pointerId), now = this.spotOf(event);
    if (!was) return;
    const other = [...this.pointers.values()].find((spot) => spot !== was);
    const gap = (one, two) => Math.hypot(one.x - two.x, one.y - two.y);
    this.pointers.set(event.pointerId, now);
    this.dragged += gap(was, now);
    if (other) this.zoomBy(gap(now, other) / (gap(was, other) || 1), other);
    else this.pan(now.x - was.x, now.y - was.y);
  }
}
