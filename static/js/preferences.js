// Runs before the page is drawn, so that it never flashes in the wrong theme.
{
  if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

  // The server writes times in the zone that this cookie names. A page written before it was set is fetched again.
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `watchbill_zone=${encodeURIComponent(zone)}`;
  const isSet = () => document.cookie.split("; ").includes(cookie);
  if (!isSet()) {
    document.cookie = `${cookie}; path=/; max-age=31536000; samesite=lax`;
    if (isSet() && location.pathname.startsWith("/p/") && zone !== document.currentScript.dataset.zone) location.reload();
  }
}
