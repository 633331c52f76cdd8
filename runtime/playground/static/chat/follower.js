// Keeps the end of a growing box in view, until the reader scrolls away from there.

const NEAR_THE_END_PIXELS = 40;

export class Follower {
  #box;
  #endOfContent;
  #isFollowing = true;
  #isScheduled = false;
  #ownScrollTop = 0;

  /** `endOfContent` gives the place to keep in view, in pixels from the top of the box's content. */
  constructor(box, endOfContent = () => box.scrollHeight) {
    this.#box = box;
    this.#endOfContent = endOfContent;
    box.addEventListener("scroll", () => this.#onScroll());
    new ResizeObserver(() => this.follow()).observe(box); // As when the settings or a phone's keyboard open.
  }

  /** Call it after the content has grown. It scrolls once a frame, however often it is called. */
  follow() {
    if (this.#isScheduled) {
      return;
    }
    this.#isScheduled = true;
    requestAnimationFrame(() => {
      this.#isScheduled = false;
      if (this.#isFollowing) {
        this.#box.scrollTop = this.#target();
        this.#ownScrollTop = this.#box.scrollTop;
      }
    });
  }

  resume() {
    this.#isFollowing = true;
    this.#ownScrollTop = this.#box.scrollTop;
    this.follow();
  }

  #target() {
    return Math.max(0, this.#endOfContent() - this.#box.clientHeight);
  }

  #onScroll() {
    const { scrollTop } = this.#box;
    if (scrollTop !== this.#ownScrollTop) {
      this.#isFollowing = Math.abs(scrollTop - this.#target()) < NEAR_THE_END_PIXELS;
    }
  }
}
