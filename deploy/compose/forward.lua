-- Sends each CT and MR series to Habitus, on one association, once it has stopped growing.
function OnStableSeries(seriesId, tags, metadata)
  if tags.Modality == "CT" or tags.Modality == "MR" then
    local job = { Resources = { seriesId }, Asynchronous = true }
    RestApiPost("/modalities/habitus/store", DumpJson(job, true))
  end
end
