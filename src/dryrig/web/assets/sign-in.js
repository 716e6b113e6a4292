"use strict";
// A browser sends no token when it follows a link, so it gets the sign-in page. This script requests the same URL again
// with the session key, and replaces the page with the response. The key is kept in localStorage, which is private to
// one port, unlike a cookie. The token arrives in the link's fragment, which is never sent to a server.

// The block keeps these names out of the global scope, which the next page shares.
{
  const KEY = "dryrig-session";
  const form = document.querySelector("form");
  const bearer = (secret) => ({ Authorization: `Bearer ${secret}` });

  const takeTokenFromLink = () => {
    const token = location.hash.match(/^#token=(.+)/)?.[1];
    if (token) history.replaceState(null, "", location.pathname + location.search);
    return token;
  };

  const signIn = async (token) => {
    if (!/^[\x21-\x7e]+$/.test(token)) return;
    const response = await fetch("/session", { method: "POST", headers: bearer(token) });
    if (response.ok) localStorage.setItem(KEY, await response.text());
  };

  // Returns whether the page was shown.
  const showPage = async () => {
    const response = await fetch(location.href, { headers: bearer(localStorage.getItem(KEY)) });
    if (response.status === 401) return false;
    const page = await response.text();
    document.open();
    document.write(page);
    document.close();
    return true;
  };

  const askForToken = (problem) => {
    document.getElementById("sign-in").hidden = false;
    document.querySelector("[role=status]").textContent = problem;
    form.reset();
    form.elements[0].focus();
  };

  // Pasting a new link over this URL changes only the fragment, which does not reload the page.
  const followNewLink = async () => {
    const token = takeTokenFromLink();
    if (!token) return;
    const before = localStorage.getItem(KEY);
    await signIn(token);
    if (form.isConnected || localStorage.getItem(KEY) !== before) location.reload();
  };

  const enter = async (token) => {
    try {
      if (token) await signIn(token);
      if (!await showPage()) askForToken(token ? "That is not the token for this server. The token may change at each start." : "");
    } catch (error) {
      askForToken(`The page could not be loaded: ${error.message}`);
    }
    onhashchange = followNewLink;
  };

  form.onsubmit = (event) => {
    event.preventDefault();
    enter(form.elements[0].value.trim());
  };

  enter(takeTokenFromLink());
}
